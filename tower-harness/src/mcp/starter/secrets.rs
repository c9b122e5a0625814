//! Keeps credentials out of a starter policy, which is meant to be committed.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::ServerPolicy;

const SECRET_WORDS: [&str; 9] = [
    "auth", "cookie", "cred", "header", "key", "pass", "pwd", "secret", "token",
];

/// The values that were replaced, by the variable that stands for each.
#[derive(Default)]
pub(super) struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub(super) fn withhold(&mut self, server_name: &str, server: &mut ServerPolicy) {
        let own = |what: &str| identifier(&format!("{server_name}_{what}")).to_uppercase();
        for (name, value) in &mut server.env {
            let is_path = ["/", "./", "../", "~/"]
                .iter()
                .any(|start| value.starts_with(start));
            if names_secret(name) || !(is_path || value.len() <= 12) {
                self.replace(identifier(name), value);
            }
        }
        for (name, value) in &mut server.headers {
            self.replace(own(name), value);
        }
        if let Some(url) = server.url.as_mut().filter(|url| may_carry_secret(url)) {
            self.replace(own("url"), url);
        }
        let mut after_secret_flag = false;
        for (index, arg) in server.args.iter_mut().enumerate() {
            // A name and its value may be `NAME=value`, a header or some JSON.
            let (name, has_value) = arg
                .rsplit_once(['=', ':'])
                .map_or((&**arg, false), |(name, _)| (name, true));
            let is_flag = arg.starts_with('-');
            let is_secret = after_secret_flag && !is_flag || has_value && names_secret(name);
            after_secret_flag = is_flag && !has_value && names_secret(name);
            if is_secret || looks_like_key(arg) || may_carry_secret(arg) {
                self.replace(own(&format!("arg_{}", index + 1)), arg);
            }
        }
    }

    fn replace(&mut self, mut variable: String, value: &mut String) {
        // A reference to a variable gives nothing away, but its default may.
        if value.is_empty() || value.contains("${") && !value.contains(":-") {
            return;
        }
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

fn names_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Whether `text` has a long run of letters and digits, which words and versions do not.
fn looks_like_key(text: &str) -> bool {
    let mut runs = text.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit()))
}

/// Whether `text` is a URL with a password, a query, or a segment as long as a key.
fn may_carry_secret(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| {
        rest.contains(['@', '?']) || rest.split('/').skip(1).any(|segment| segment.len() >= 20)
    })
}

pub(super) fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
