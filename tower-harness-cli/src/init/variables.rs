//! Translates the variables in a client's text into the policy's, and remembers the way back.

use std::{
    collections::BTreeMap,
    env,
    path::{MAIN_SEPARATOR_STR, Path, PathBuf},
};

use super::client::{self, Client};

pub(super) struct Variables {
    client: Client,
    project: Option<PathBuf>,
    here: PathBuf,
    /// What the client must be told to set each of the policy's variables to.
    spellings: BTreeMap<String, String>,
    /// The client's own text for each text of the policy.
    originals: BTreeMap<String, String>,
}

impl Variables {
    pub(super) fn new(client: Client, project: Option<&Path>, here: &Path) -> Self {
        Self {
            client,
            project: project.map(Into::into),
            here: here.into(),
            spellings: BTreeMap::new(),
            originals: BTreeMap::new(),
        }
    }

    pub(super) fn client(&self) -> Client {
        self.client
    }

    pub(super) fn spelling(&self, variable: &str) -> Option<&str> {
        self.spellings.get(variable).map(String::as_str)
    }

    pub(super) fn original<'a>(&'a self, text: &'a str) -> &'a str {
        self.originals.get(text).map_or(text, String::as_str)
    }

    /// For text that has no variables, whatever the client.
    pub(super) fn literal(&mut self, text: &str) -> String {
        self.originals.insert(escape(text), text.into());
        escape(text)
    }

    pub(super) fn translate(&mut self, text: &str) -> String {
        let (mut translated, mut rest) = (String::new(), text);
        while let Some(start) = rest.find('$') {
            translated.push_str(&rest[..start]);
            rest = &rest[start..];
            let (taken, length) = self.reference(rest).unwrap_or_else(|| match rest {
                _ if rest.starts_with("$${") && self.client == Client::Other => ("$${".into(), 3),
                _ if rest.starts_with("${") => ("$${".into(), 2),
                _ => ("$".into(), 1),
            });
            translated.push_str(&taken);
            rest = &rest[length..];
        }
        translated.push_str(rest);
        self.originals.insert(translated.clone(), text.into());
        translated
    }

    /// If the client takes the start of `text` for a variable: the policy's text, and the length read.
    fn reference(&mut self, text: &str) -> Option<(String, usize)> {
        let (inner, length) = match text.strip_prefix("${") {
            Some(rest) => rest
                .split_once('}')
                .map(|(inner, _)| (inner, inner.len() + 3))?,
            None if self.client == Client::Gemini => {
                let name = text[1..].split(|c| !is_in_name(c)).next()?;
                (name, name.len() + 1)
            }
            None => return None,
        };
        let written = &text[..length];
        let translated = match self.client {
            Client::ClaudeDesktop | Client::Codex => None,
            Client::ClaudeCode | Client::Gemini => self.environment(inner, written),
            Client::Vscode | Client::Cursor => self.editor(inner, written),
            Client::Other => {
                (self.editor(inner, written)).or_else(|| self.environment(inner, written))
            }
        };
        Some((translated?, length))
    }

    /// `NAME` or `NAME:-default`, as a shell has them.
    fn environment(&mut self, inner: &str, written: &str) -> Option<String> {
        let name = inner.split_once(":-").map_or(inner, |(name, _)| name);
        if name.is_empty() || !name.chars().all(is_in_name) {
            return None;
        }
        self.spellings
            .entry(name.into())
            .or_insert_with(|| written.into());
        Some(format!("${{{inner}}}"))
    }

    /// The variables of VS Code, of which Cursor has some.
    fn editor(&mut self, inner: &str, written: &str) -> Option<String> {
        let workspace = self.project.as_ref().unwrap_or(&self.here);
        let value = match inner {
            "/" | "pathSeparator" => return Some(MAIN_SEPARATOR_STR.into()),
            "userHome" => return Some(escape(&env::home_dir()?.to_string_lossy())),
            "workspaceFolder" | "workspaceRoot" | "cwd" => workspace.to_string_lossy().into_owned(),
            "workspaceFolderBasename" => client::name_of(workspace).into(),
            _ => {
                return match inner.split_once(':')? {
                    ("env", name) => self.environment(name, written),
                    ("input", id) => Some(format!("${{{}}}", self.stand_in(id, written))),
                    ("command" | "config" | "workspaceFolder", _) => {
                        Some(format!("${{{}}}", self.stand_in(inner, written)))
                    }
                    _ => None,
                };
            }
        };
        Some(match self.project {
            Some(_) => escape(&value),
            // It differs from window to window. The default serves to list the tools.
            None => format!("${{{}:-{value}}}", self.stand_in(inner, written)),
        })
    }

    /// A variable for what only the client can work out.
    fn stand_in(&mut self, id: &str, written: &str) -> String {
        let mut name = format!(
            "INPUT_{}",
            id.replace(|c| !is_in_name(c), "_").to_uppercase()
        );
        while self.spelling(&name).is_some_and(|other| other != written) {
            name.push_str("_2");
        }
        self.spellings.insert(name.clone(), written.into());
        name
    }
}

/// The policy's way to write `text` as it is.
pub(super) fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
