//! Keeps credentials out of a starter policy, which is meant to be committed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::harmless::{Arguments, is_harmless, is_reference};
use crate::policy::ServerPolicy;

pub(super) struct Secrets {
    /// The values that were replaced, by the variable that stands for each.
    values: BTreeMap<String, String>,
    /// The user's own variables, which keep their meaning.
    reserved: BTreeSet<String>,
}

impl Secrets {
    pub(super) fn beside<'a>(servers: impl Iterator<Item = &'a ServerPolicy>) -> Self {
        Self {
            values: BTreeMap::new(),
            reserved: references(servers),
        }
    }

    /// Each variable is named for its server, so that one's `PATH` or `HTTPS_PROXY` is not the
    /// gateway's too.
    pub(super) fn withhold(&mut self, server_name: &str, server: &mut ServerPolicy) {
        let own = |what: &str| identifier(&format!("{server_name}_{what}")).to_uppercase();
        for (name, value) in &mut server.env {
            if !is_harmless(name, value) {
                let is_own = name.starts_with(&own(""));
                self.replace(if is_own { identifier(name) } else { own(name) }, value);
            }
        }
        for (name, value) in &mut server.headers {
            if !is_reference(value) {
                self.replace(own(name), value);
            }
        }
        let client_secret = server
            .oauth
            .as_mut()
            .and_then(|it| it.client_secret.as_mut());
        if let Some(secret) = client_secret.filter(|it| !is_reference(it)) {
            self.replace(own("client_secret"), secret);
        }
        if let Some(url) = server.url.as_mut().filter(|url| !is_harmless("", url)) {
            self.replace(own("url"), url);
        }
        let mut arguments = Arguments::of(server.command.as_deref().unwrap_or_default());
        for (index, arg) in server.args.iter_mut().enumerate() {
            if !arguments.next_is_harmless(arg) {
                self.replace(own(&format!("arg_{}", index + 1)), arg);
            }
        }
    }

    fn replace(&mut self, mut variable: String, value: &mut String) {
        // Two servers may want different values under one name.
        while self.reserved.contains(&variable)
            || self
                .values
                .get(&variable)
                .is_some_and(|other| other != value)
        {
            variable.push_str("_2");
        }
        let reference = format!("${{{variable}}}");
        self.values
            .insert(variable, std::mem::replace(value, reference));
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    pub(super) fn value(&self, variable: &str) -> Option<&str> {
        self.values.get(variable).map(String::as_str)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables()).finish()
    }
}

/// The variables that `servers` name.
pub(super) fn references<'a>(servers: impl Iterator<Item = &'a ServerPolicy>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for server in servers {
        let paths = server
            .cwd
            .iter()
            .chain(&server.env_file)
            .filter_map(|path| path.to_str());
        let texts = (server.command.iter().chain(&server.args).chain(&server.url))
            .chain(server.env.values())
            .chain(server.headers.values())
            .chain(
                (server.oauth.iter()).flat_map(|it| it.client_id.iter().chain(&it.client_secret)),
            );
        for text in texts.map(String::as_str).chain(paths) {
            let text = text.replace("$${", "");
            let references = text.split("${").skip(1);
            names.extend(references.filter_map(|it| Some(it.split_once([':', '}'])?.0.into())));
        }
    }
    names
}

pub(in crate::mcp) fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
