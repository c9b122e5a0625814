//! The servers that are in a file, but that the client does not start from there.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{client::is_same, config::members};

const APPROVED: &str = "enabledMcpjsonServers";
const ALL_APPROVED: &str = "enableAllProjectMcpServers";

#[derive(Default)]
pub(super) struct Scopes {
    /// The file that has a server of this name in a narrower scope, which the client prefers.
    overridden: BTreeMap<String, PathBuf>,
    /// The servers of `.mcp.json` that the user has approved, if any file keeps such a list.
    approved: Option<Vec<Value>>,
    all_approved: Option<bool>,
}

impl Scopes {
    pub(super) fn read_overrides(&mut self, file: &Path, servers: &Value) {
        let names = members(servers).map(|(name, _)| (name.clone(), file.to_owned()));
        self.overridden.extend(names);
    }

    /// Claude Code adds up the lists of all its files.
    pub(super) fn read_approvals(&mut self, settings: &Value) {
        if let Some(names) = settings[APPROVED].as_array() {
            self.approved
                .get_or_insert_default()
                .extend_from_slice(names);
        }
        if let Some(all) = settings[ALL_APPROVED].as_bool() {
            *self.all_approved.get_or_insert(true) &= all;
        }
    }

    /// Reads what Claude Code's state has for each of `projects`.
    pub(super) fn read_state(&mut self, file: &Path, state: &Value, projects: &[PathBuf]) {
        for project in tables_of(state, projects) {
            self.read_overrides(file, &project["mcpServers"]);
            self.read_approvals(project);
        }
    }

    pub(super) fn admit(&self, name: &str, needs_approval: bool) -> Result<()> {
        if let Some(file) = self.overridden.get(name) {
            let file = file.display();
            bail!("{file} has a server of that name, which the client uses in its place");
        }
        let is_approved = match (self.all_approved, &self.approved) {
            (Some(true), _) | (None, None) => true,
            (_, names) => names.iter().flatten().any(|it| it == name),
        };
        ensure!(
            is_approved || !needs_approval,
            "`{APPROVED}` does not list it; approve it in the client first"
        );
        Ok(())
    }
}

/// The tables that Claude Code's state has for `projects`.
pub(super) fn tables_of<'a>(
    state: &'a Value,
    projects: &'a [PathBuf],
) -> impl Iterator<Item = &'a Value> {
    members(&state["projects"])
        .filter(|(path, _)| projects.iter().any(|it| is_same(it, path.as_ref())))
        .map(|(_, table)| table)
}
