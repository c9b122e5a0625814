//! Keeps credentials out of a starter policy, which is meant to be committed.

use std::collections::{BTreeMap, BTreeSet};

use super::harmless::{Arguments, is_harmless, is_reference};
use crate::policy::ServerPolicy;

/// The values that were replaced, by the variable that stands for each.
#[derive(Default)]
pub(super) struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub(super) fn withhold(&mut self, server_name: &str, server: &mut ServerPolicy) {
        let own = |what: &str| identifier(&format!("{server_name}_{what}")).to_uppercase();
        for (name, value) in &mut server.env {
            if !is_harmless(name, value) {
                self.replace(identifier(name), value);
            }
        }
        for (name, value) in &mut server.headers {
            if !is_reference(value) {
                self.replace(own(name), value);
            }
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
        while self.0.get(&variable).is_some_and(|other| other != value) {
            variable.push_str("_2");
        }
        let reference = format!("${{{variable}}}");
        self.0.insert(variable, std::mem::replace(value, reference));
    }

    pub(super) fn into_variables(self) -> BTreeSet<String> {
        self.0.into_keys().collect()
    }
}

pub(super) fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
