//! Finds the servers in a client's configuration, and the settings that bear on them.

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::{
    client::{self, CLAUDE_STATE, Client},
    rules::Settings,
    scopes::{self, Scopes},
    server::{self, Server},
    variables::Variables,
};
use crate::json_file::{self, error_at};

/// What `init` was given, in the policy's terms.
pub(super) struct Config {
    pub(super) client: Client,
    /// The keys that lead to the table of servers.
    pub(super) table: Vec<String>,
    pub(super) servers: BTreeMap<String, Server>,
    /// Why each of the other servers is not among them.
    pub(super) left_out: BTreeMap<String, String>,
    pub(super) variables: Variables,
    /// The files that list the only servers that the client may start.
    pub(super) allow_lists: Vec<PathBuf>,
}

impl Config {
    pub(super) fn empty(client: Client, variables: Variables) -> Self {
        Self {
            client,
            table: vec![client.servers_key().into()],
            servers: BTreeMap::new(),
            left_out: BTreeMap::new(),
            variables,
            allow_lists: Vec::new(),
        }
    }

    pub(super) fn read(given: &Path, client: Option<Client>, here: &Path) -> Result<Self> {
        ensure!(
            given.exists(),
            "cannot find {} (a server's command goes after `--`)",
            given.display()
        );
        let mut document = parse(given)?;
        let file = path::absolute(given)?;
        let client = client.unwrap_or_else(|| Client::of(&file, &document));
        let mut project = client::project_of(&file).map(Path::to_owned);
        let mut table = vec![client.servers_key().to_owned()];
        let mut left_out = BTreeMap::new();
        let mut projects = vec![project.clone().unwrap_or_else(|| here.into())];

        let has_projects = client == Client::ClaudeCode && document.get("projects").is_some();
        if has_projects {
            let own = own_project(&document, here, &mut left_out);
            if let Some(own) = own {
                table.splice(..0, ["projects".into(), own]);
                project = Some(here.into());
            } else {
                // The entry will serve every project, so what any of them forbids is forbidden.
                projects.extend(members(&document["projects"]).map(|(path, _)| path.into()));
            }
        } else if document.pointer("/mcp/servers").is_some() && client == Client::Vscode {
            table.insert(0, "mcp".into());
        }
        let found = table
            .iter()
            .try_fold(&mut document, |value, key| value.get_mut(key));
        let entries = match found.map(Value::take) {
            Some(Value::Object(entries)) if !entries.is_empty() => entries,
            _ if !left_out.is_empty() => Map::new(),
            _ => bail!(
                "{}: there is no server in `{}`",
                given.display(),
                table.join(".")
            ),
        };

        let mut settings = Vec::new();
        let mut scopes = Scopes::default();
        let is_state = has_projects || client::name_of(&file) == CLAUDE_STATE;
        for other in client.settings_files(&projects) {
            if other.is_file() && !client::is_same(&other, &file) {
                let mut document = parse(&other)?;
                if client::name_of(&other) == CLAUDE_STATE {
                    scopes.read_state(&other, &document, &projects);
                    document = switched_off(&document, &projects);
                }
                scopes.read_approvals(&document);
                settings.push(Settings::new(other, document));
            }
        }
        if let Some(name) = client.project_file().filter(|_| project.is_none()) {
            for other in projects.iter().map(|it| it.join(name)) {
                if other.is_file() && !client::is_same(&other, &file) {
                    scopes.read_overrides(&other, &parse(&other)?[client.servers_key()]);
                }
            }
        }
        if is_state {
            scopes.read_state(given, &document, &projects);
            document = switched_off(&document, &projects);
        }
        let own = Settings::new(given.into(), document);
        if client == Client::Other {
            own.understood(entries.keys())?;
        }
        settings.push(own);

        // A server that belongs to no project starts wherever the client starts the gateway.
        let folder = project
            .as_deref()
            .or((client == Client::Other).then_some(here));
        let variables = Variables::new(client, project.as_deref(), here);
        let mut config = Self {
            table,
            left_out,
            ..Self::empty(client, variables)
        };
        let needs_approval = client == Client::ClaudeCode && !is_state;
        for (name, entry) in entries {
            let server =
                server::read(entry, folder, &mut config.variables).and_then(|mut server| {
                    for settings in &settings {
                        settings.restrict(&name, &mut server)?;
                    }
                    scopes.admit(&name, needs_approval)?;
                    Ok(server)
                });
            match server {
                Ok(server) => drop(config.servers.insert(name, server)),
                Err(cause) => drop(config.left_out.insert(name, format!("{cause:#}"))),
            }
        }
        config.allow_lists = settings
            .into_iter()
            .filter_map(Settings::into_allow_list)
            .collect();
        Ok(config)
    }
}

/// TOML, or JSON with comments and trailing commas. An error quotes no line, which may hold a secret.
fn parse(file: &Path) -> Result<Value> {
    let text =
        json_file::read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
    if client::is_toml(file) {
        return toml::from_str(&text).map_err(|error| {
            let line = json_file::line_at(&text, error.span().map_or(0, |span| span.start));
            error_at(
                file,
                line,
                format_args!("not valid TOML: {}", error.message().trim_end()),
            )
        });
    }
    jsonc_parser::parse_to_serde_value(&text, &Default::default()).map_err(|error| {
        error_at(
            file,
            error.line_display(),
            format_args!("not valid JSON: {}", error.kind()),
        )
    })
}

/// The key under which Claude Code keeps servers for the folder `here`, if it has any.
///
/// One gateway cannot stand for the servers of two scopes, since it would offer both in each.
fn own_project(
    state: &Value,
    here: &Path,
    left_out: &mut BTreeMap<String, String>,
) -> Option<String> {
    let mut own = None;
    for (path, project) in members(&state["projects"]) {
        for (name, _) in members(&project["mcpServers"]) {
            if client::is_same(path.as_ref(), here) {
                own = Some(path.clone());
            } else {
                left_out.insert(
                    format!("{name} of {path}"),
                    "it is for that project alone; run `init` there".into(),
                );
            }
        }
    }
    for (name, _) in members(&state["mcpServers"]).filter(|_| own.is_some()) {
        let cause = "it is for all projects; run `init` in a folder with no servers of its own";
        left_out.insert(format!("{name} of the user"), cause.into());
    }
    own
}

/// Claude Code's state, cut down to the servers that one of `projects` has switched off.
fn switched_off(state: &Value, projects: &[PathBuf]) -> Value {
    let lists = scopes::tables_of(state, projects)
        .flat_map(|it| [&it["disabledMcpServers"], &it["disabledMcpjsonServers"]]);
    let names: Vec<_> = lists.filter_map(Value::as_array).flatten().collect();
    serde_json::json!({ "disabledMcpServers": names })
}

pub(super) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
