//! The MCP clients whose configuration `init` reads, and where each keeps its settings.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use clap::ValueEnum;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Gemini,
    Codex,
    /// Any that takes JSON with an `mcpServers` object
    Other,
}

/// Claude Code's file for a user, which also has a table for each project.
pub(super) const CLAUDE_STATE: &str = ".claude.json";

const CLAUDE_MANAGED: &str = if cfg!(windows) {
    r"C:\Program Files\ClaudeCode"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

const GEMINI_SYSTEM: &str = if cfg!(windows) {
    r"C:\ProgramData\gemini-cli"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli"
} else {
    "/etc/gemini-cli"
};

const CURSOR_SYSTEM: &str = if cfg!(windows) {
    r"C:\ProgramData\Cursor"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/Cursor"
} else {
    "/etc/cursor"
};

impl Client {
    /// Goes by where the file is, and by what it holds if it is a copy.
    pub(super) fn of(file: &Path, document: &Value) -> Self {
        let has = |pointer| document.pointer(pointer).is_some();
        let servers = || document["mcpServers"].as_object().into_iter().flatten();
        let uses = |key: &str| servers().any(|(_, server)| server.get(key).is_some());
        match (file.parent().map_or("", name_of), name_of(file)) {
            _ if has("/mcp_servers") => Self::Codex,
            _ if !has("/mcpServers") && (has("/servers") || has("/mcp/servers")) => Self::Vscode,
            (_, "claude_desktop_config.json") => Self::ClaudeDesktop,
            (_, ".mcp.json" | CLAUDE_STATE) => Self::ClaudeCode,
            (".cursor", _) => Self::Cursor,
            (".gemini", _) => Self::Gemini,
            _ if has("/projects") => Self::ClaudeCode,
            _ if has("/mcp")
                || ["httpUrl", "includeTools", "excludeTools", "trust"]
                    .into_iter()
                    .any(uses) =>
            {
                Self::Gemini
            }
            _ => Self::Other,
        }
    }

    /// The key of its table of servers.
    pub(super) fn servers_key(self) -> &'static str {
        match self {
            Self::Codex => "mcp_servers",
            Self::Vscode => "servers",
            _ => "mcpServers",
        }
    }

    /// The file in a project whose servers replace the user's own, unless it is among the settings.
    pub(super) fn project_file(self) -> Option<&'static str> {
        match self {
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::Vscode => Some(".vscode/mcp.json"),
            Self::ClaudeDesktop | Self::Gemini | Self::Codex | Self::Other => None,
        }
    }

    /// The other files in which it may restrict a server that is used in `projects`. Any may be absent.
    pub(super) fn settings_files(self, projects: &[PathBuf]) -> Vec<PathBuf> {
        let home = env::home_dir().unwrap_or_default();
        let folders = |user: PathBuf, name: &str| {
            let own = projects.iter().map(|project| project.join(name));
            own.chain([user]).collect::<Vec<_>>()
        };
        let moved = |variable| env::var_os(variable).map(PathBuf::from);
        let (folders, names, mut files): (_, &[_], _) = match self {
            Self::ClaudeCode => {
                let moved = moved("CLAUDE_CONFIG_DIR");
                let state = moved.as_ref().unwrap_or(&home).join(CLAUDE_STATE);
                let managed = Path::new(CLAUDE_MANAGED).join("managed-settings.json");
                let folders = folders(moved.unwrap_or(home.join(".claude")), ".claude");
                (
                    folders,
                    &["settings.json", "settings.local.json"],
                    vec![state, managed],
                )
            }
            Self::Gemini => {
                let user = moved("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini");
                let mut folders = folders(user, ".gemini");
                folders.push(GEMINI_SYSTEM.into());
                let policies = folders
                    .iter()
                    .flat_map(|it| fs::read_dir(it.join("policies")));
                let policies = policies.flatten().flatten().map(|entry| entry.path());
                let policies = policies.filter(|file| is_toml(file)).collect();
                (
                    folders,
                    &["settings.json", "mcp-server-enablement.json"],
                    policies,
                )
            }
            Self::Codex => {
                let user = moved("CODEX_HOME").unwrap_or(home.join(".codex"));
                (
                    folders(user, ".codex"),
                    &["config.toml", "hooks.json"],
                    Vec::new(),
                )
            }
            Self::Cursor => {
                let folders = folders(home.join(".cursor"), ".cursor");
                let system = Path::new(CURSOR_SYSTEM).join("hooks.json");
                (
                    folders,
                    &["cli.json", "cli-config.json", "hooks.json"],
                    vec![system],
                )
            }
            Self::ClaudeDesktop | Self::Vscode | Self::Other => return Vec::new(),
        };
        for folder in folders {
            files.extend(names.iter().map(|name| folder.join(name)));
        }
        files
    }
}

/// The project that `file` belongs to, unless it is for all of the user's.
pub(super) fn project_of(file: &Path) -> Option<&Path> {
    let folder = file.parent()?;
    if name_of(file) == ".mcp.json" {
        return Some(folder);
    }
    let is_a_clients = [".codex", ".cursor", ".gemini", ".vscode"].contains(&name_of(folder));
    let is_a_project = |it: &&Path| env::home_dir().is_none_or(|home| !is_same(it, &home));
    folder
        .parent()
        .filter(|_| is_a_clients)
        .filter(is_a_project)
}

pub(super) fn is_same(one: &Path, other: &Path) -> bool {
    one == other
        || one
            .canonicalize()
            .is_ok_and(|one| other.canonicalize().is_ok_and(|it| it == one))
}

pub(super) fn is_toml(file: &Path) -> bool {
    file.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("toml"))
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
