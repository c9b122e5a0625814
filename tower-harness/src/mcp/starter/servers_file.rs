use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

use crate::{mcp::SetupError, policy::ServerPolicy};

#[derive(Deserialize)]
struct ServersFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, ServerConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerConfig {
    #[serde(rename = "type")]
    transport: String,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

/// Reads the servers of an MCP client's configuration: JSON with an `mcpServers` object. Those that
/// are marked as disabled are left out.
pub fn parse_servers(json: &str) -> Result<BTreeMap<String, ServerPolicy>, SetupError> {
    let file: ServersFile = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| SetupError::setting("mcpServers", error))?;
    let mut servers = BTreeMap::new();
    for (name, entry) in file
        .servers
        .into_iter()
        .filter(|(_, entry)| !entry.disabled)
    {
        let refuse = |cause| {
            Err(SetupError::setting(
                format_args!("mcpServers.{name:?}"),
                cause,
            ))
        };
        if entry.transport == "sse" {
            return refuse(
                "the old HTTP+SSE transport is not supported; use its streamable HTTP URL",
            );
        }
        // VS Code and Cursor write a variable as `${env:NAME}`.
        let text = |text: String| text.replace("${env:", "${");
        let texts = |map: BTreeMap<_, _>| {
            map.into_iter()
                .map(|(key, value)| (key, text(value)))
                .collect()
        };
        let server = match (entry.command, entry.url) {
            (Some(command), None) => ServerPolicy {
                env: texts(entry.env),
                cwd: entry.cwd,
                ..ServerPolicy::command(text(command), entry.args.into_iter().map(text))
            },
            (None, Some(url)) => ServerPolicy {
                headers: texts(entry.headers),
                ..ServerPolicy::url(text(url))
            },
            _ => return refuse("give either `command` or `url`"),
        };
        servers.insert(name, server);
    }
    if servers.is_empty() {
        return Err(SetupError::setting(
            "mcpServers",
            "there is no server in it",
        ));
    }
    Ok(servers)
}
