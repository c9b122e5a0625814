//! The entry that puts the gateway in a client's configuration.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use tower_harness::mcp::StarterPolicy;

use super::{client::Client, config::Config};

/// The entry's name, which none of the servers that stay has.
pub(super) fn name(config: &Config) -> String {
    let mut name = "tower-harness".to_owned();
    while config.left_out.contains_key(&name) {
        name.push_str("-2");
    }
    name
}

/// Paths are absolute and every variable is named, since a client starts the gateway in a folder of
/// its choice, and may pass it next to no environment.
pub(super) fn render(
    config: &Config,
    starter: &StarterPolicy,
    executable: &Path,
    policy: &Path,
    timeout: Duration,
) -> Result<String> {
    let (mut env, mut forwarded) = (BTreeMap::new(), Vec::new());
    for variable in starter.references().into_iter().filter(|it| it != "PWD") {
        let withheld = starter
            .withheld(&variable)
            .map(|text| config.variables.original(text));
        match withheld.or(config.variables.spelling(&variable)) {
            Some(value) => drop(env.insert(variable, value)),
            None => forwarded.push(variable),
        }
    }
    let mut entry = json!({
        "command": executable.to_string_lossy(),
        "args": ["gateway", "--policy", policy.to_string_lossy()],
    });
    if !env.is_empty() {
        entry["env"] = json!(env);
    }
    // A time that the user gave a server is kept, if it is more than the client gives any.
    let seconds = timeout.as_secs();
    match config.client {
        Client::Vscode | Client::ClaudeCode | Client::Cursor => entry["type"] = "stdio".into(),
        Client::Gemini if seconds > 600 => entry["timeout"] = (seconds * 1000).into(),
        Client::Codex if seconds > 60 => entry["tool_timeout_sec"] = seconds.into(),
        _ => {}
    }
    if config.client == Client::Codex && !forwarded.is_empty() {
        entry["env_vars"] = forwarded.into();
    }
    let keys = config.table.iter().cloned().chain([name(config)]);
    let document: Value = keys.rev().fold(entry, |inner, key| json!({ key: inner }));
    Ok(match config.client {
        Client::Codex => toml::to_string(&document)?,
        _ => format!("{document:#}"),
    })
}
