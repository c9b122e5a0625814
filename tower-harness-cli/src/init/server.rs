//! Reads one server's entry. Each of its keys is honoured or known to restrict nothing, or else the
//! server is left out.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tower_harness::policy::ServerPolicy;

use super::{
    client::Client,
    config::members,
    oauth,
    variables::{Variables, escape},
};

/// Keys that describe a server, or allow more than the policy will.
const PERMISSIVE: [&str; 16] = [
    "$comment",
    "$schema",
    "//",
    "_comment",
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "comment",
    "description",
    "dev",
    "gallery",
    "name",
    "required",
    "supports_parallel_tool_calls",
    "trust",
    "version",
];

#[derive(Default)]
pub(super) struct Server {
    pub(super) policy: ServerPolicy,
    /// Patterns for the tools before whose every call the client asks.
    pub(super) asks: Vec<String>,
    /// How long the client waits for a call, if the entry says.
    pub(super) timeout: Option<Duration>,
}

/// The keys that have not been read yet.
struct Keys(Map<String, Value>);

/// Relative paths start at `folder`, or else wherever the gateway is started.
pub(super) fn read(
    entry: Value,
    folder: Option<&Path>,
    variables: &mut Variables,
) -> Result<Server> {
    let Value::Object(mut keys) = entry else {
        bail!("it is not a table of settings");
    };
    keys.retain(|key, value| !value.is_null() && !PERMISSIVE.contains(&key.as_str()));
    let mut keys = Keys(keys);
    let (enabled, disabled) = (keys.take(&["enabled"])?, keys.take(&["disabled"])?);
    ensure!(
        enabled != Some(false) && disabled != Some(true),
        "it is switched off"
    );
    let has_sandbox = keys.0.remove("sandbox").is_some();
    ensure!(
        !keys.take(&["sandboxEnabled"])?.unwrap_or(has_sandbox),
        "it runs in the client's sandbox, and the gateway has none"
    );
    match keys.take::<String>(&["type", "transport"])?.as_deref() {
        None | Some("stdio" | "local" | "http" | "streamable-http" | "streamableHttp") => {}
        Some("sse") => {
            bail!("the old HTTP+SSE transport is not supported; use its streamable HTTP URL")
        }
        Some(_) => bail!("its transport is neither stdio nor streamable HTTP"),
    }

    let command: Option<String> = keys.take(&["command"])?;
    let url: Option<String> = keys.take(&["httpUrl", "url", "serverUrl"])?;
    let policy = match (command, url) {
        (Some(command), None) => child(&command, &mut keys, folder, variables)?,
        (None, Some(url)) => remote(&url, &mut keys, variables)?,
        _ => bail!("it must have either `command` or `url`"),
    };
    let mut server = Server {
        policy,
        ..Server::default()
    };
    tools(&mut keys, &mut server)?;
    server.timeout = keys.time("tool_timeout_sec", "timeout")?;
    if let Some(time) = keys.time("startup_timeout_sec", "startup_timeout_ms")? {
        server.policy.start_timeout = server.policy.start_timeout.max(time);
    }
    match keys.0.keys().next().map(String::as_str) {
        Some(key @ ("oauth" | "auth" | "authProviderType" | "headersHelper" | "scopes")) => {
            bail!("the client signs in to it (`{key}`), which the gateway cannot do")
        }
        Some(key) => bail!("`init` does not know its key `{key}`, which may restrict it"),
        None => Ok(server),
    }
}

fn child(
    command: &str,
    keys: &mut Keys,
    folder: Option<&Path>,
    variables: &mut Variables,
) -> Result<ServerPolicy> {
    let client = variables.client();
    let args: Vec<Value> = keys.take(&["args"])?.unwrap_or_default();
    let mut words = vec![command.to_owned()];
    // Cursor also takes a whole command line.
    if client == Client::Cursor
        && args.is_empty()
        && !command.contains(['"', '\''])
        && !Path::new(command).exists()
    {
        words = command.split_whitespace().map(Into::into).collect();
    }
    for arg in &args {
        words.push(text(arg).context("an item of `args` is not text")?);
    }
    let program = words.first().and_then(|it| Path::new(it).file_stem());
    ensure!(
        program.is_none_or(|it| it != "tower-harness")
            || words.get(1).is_none_or(|it| it != "gateway"),
        "it is a gateway already"
    );
    let mut translate = |text: &str| match (text.strip_prefix("~/"), env::home_dir()) {
        (Some(rest), Some(home)) if client == Client::Vscode => {
            variables.translate(&home.join(rest).to_string_lossy())
        }
        _ => variables.translate(text),
    };
    let mut words = words.iter().map(|word| translate(word));
    let mut policy = ServerPolicy::command(words.next().unwrap_or_default(), words);

    let base = folder.map_or("${PWD}".into(), |it| escape(&it.to_string_lossy()));
    let mut locate = |path: String| match translate(&path) {
        path if path.starts_with("${") => PathBuf::from(path),
        path => Path::new(&base).join(path),
    };
    policy.env_file = keys.take(&["envFile"])?.map(&mut locate);
    policy.cwd = Some(keys.take(&["cwd"])?.map_or(base.clone().into(), locate));

    // Codex passes these on from its own environment, if they are set.
    for variable in keys.take::<Vec<Value>>(&["env_vars"])?.unwrap_or_default() {
        let is_local = variable["source"].is_null() || variable["source"] == "local";
        let name = variable
            .as_str()
            .or(variable["name"].as_str())
            .filter(|_| is_local);
        let name = name.context("an item of `env_vars` is not the name of a local variable")?;
        policy.env.insert(name.into(), format!("${{{name}:-}}"));
    }
    // In VS Code a null takes a variable away, which matters only if the file sets it.
    for (name, value) in keys.texts(&["env"])? {
        if let Some(value) = value.or_else(|| policy.env_file.as_ref().map(|_| String::new())) {
            policy.env.insert(name, variables.translate(&value));
        }
    }
    keys.drop_if_empty(&["headers"]);
    Ok(policy)
}

fn remote(url: &str, keys: &mut Keys, variables: &mut Variables) -> Result<ServerPolicy> {
    let mut policy = ServerPolicy::url(variables.translate(url));
    for (name, value) in keys.texts(&["headers", "http_headers"])? {
        policy
            .headers
            .extend(value.map(|value| (name, variables.translate(&value))));
    }
    for (name, variable) in keys.texts(&["env_http_headers"])? {
        policy
            .headers
            .extend(variable.map(|variable| (name, format!("${{{variable}}}"))));
    }
    if let Some(variable) = keys.take::<String>(&["bearer_token_env_var"])? {
        policy
            .headers
            .insert("Authorization".into(), format!("Bearer ${{{variable}}}"));
    }
    let mut sign_in: Option<Map<_, _>> = keys.take(&["oauth", "auth"])?;
    // Codex has them beside the URL.
    if let Some(scopes) = keys.take(&["scopes"])? {
        sign_in
            .get_or_insert_default()
            .insert("scopes".into(), scopes);
    }
    policy.oauth = sign_in.map(|it| oauth::read(it, variables)).transpose()?;
    keys.drop_if_empty(&["args", "env"]);
    Ok(policy)
}

fn tools(keys: &mut Keys, server: &mut Server) -> Result<()> {
    // Codex has a table for each tool under the key where Copilot has a list.
    let tables = match keys.0.get("tools") {
        Some(Value::Object(_)) => keys.0.remove("tools").unwrap_or_default(),
        _ => Value::Null,
    };
    let asks = |mode: &Value| mode != "auto" && mode != "approve";
    if keys
        .0
        .remove("default_tools_approval_mode")
        .is_some_and(|it| asks(&it))
    {
        server.asks.push("*".into());
    }
    for (tool, table) in members(&tables) {
        ensure!(
            table.is_object(),
            "`init` does not know what `tools.{tool}` means"
        );
        for (key, value) in members(table) {
            ensure!(
                key == "approval_mode",
                "`init` does not know its key `tools.{tool}.{key}`, which may restrict it"
            );
            server.asks.extend(asks(value).then(|| tool.clone()));
        }
    }

    // Gemini CLI takes `name(…)` for the name.
    let name = |item: &String| item.split('(').next().unwrap_or_default().to_owned();
    let included: Option<Vec<String>> = keys.take(&["includeTools", "enabled_tools", "tools"])?;
    server.policy.include_tools = included.map(|list| list.iter().map(name).collect());
    let excluded = keys.take(&["excludeTools", "disabled_tools", "disabledTools"])?;
    server.policy.exclude_tools = excluded.unwrap_or_default();
    Ok(())
}

impl Keys {
    /// Reads the first of the names that clients have for one setting. The error quotes no value.
    fn take<T: DeserializeOwned>(&mut self, names: &[&str]) -> Result<Option<T>> {
        let found = names.iter().find_map(|&name| self.0.remove_entry(name));
        let read = |(key, value)| {
            serde_json::from_value(value)
                .map_err(|_| anyhow!("its `{key}` has a value of the wrong type"))
        };
        found.map(read).transpose()
    }

    /// A table whose values are text or null.
    fn texts(&mut self, names: &[&str]) -> Result<BTreeMap<String, Option<String>>> {
        let table: Map<String, Value> = self.take(names)?.unwrap_or_default();
        let read = |(name, value): (String, Value)| {
            let text = text(&value);
            ensure!(
                text.is_some() || value.is_null(),
                "the value of `{name}` is not text"
            );
            Ok((name, text))
        };
        table.into_iter().map(read).collect()
    }

    /// Whole seconds, rounded up.
    fn time(&mut self, seconds: &str, milliseconds: &str) -> Result<Option<Duration>> {
        let milliseconds = self.take::<f64>(&[milliseconds])?;
        let seconds = self
            .take(&[seconds])?
            .or(milliseconds.map(|it| it / 1000.0));
        Ok(seconds.map(|it| Duration::from_secs((it.ceil() as u32).into())))
    }

    /// Programs that write a configuration leave the keys of the other transport empty.
    fn drop_if_empty(&mut self, names: &[&str]) {
        let is_empty = |it: &Value| {
            it.as_array().is_some_and(Vec::is_empty) || it.as_object().is_some_and(Map::is_empty)
        };
        self.0
            .retain(|key, value| !(names.contains(&key.as_str()) && is_empty(value)));
    }
}

/// A port or a switch is often written without quotes.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
