use std::{
    fmt, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Fault, Policy, PolicyError};

/// The text that a policy was read from, kept so that a fault found later can name its line.
#[derive(Clone)]
pub(super) struct Origin {
    file: Option<PathBuf>,
    text: String,
}

impl Origin {
    fn line_at(&self, offset: usize) -> usize {
        1 + self
            .text
            .bytes()
            .take(offset)
            .filter(|&byte| byte == b'\n')
            .count()
    }

    /// The line of the key at `path`, or of as much of the path as is written.
    fn line_of(&self, document: &DeTable<'_>, path: &[String]) -> Option<usize> {
        let (first, rest) = path.split_first()?;
        let (key, value) = document.iter().find(|(key, _)| key.get_ref() == first)?;
        let deeper = match value.get_ref() {
            DeValue::Table(table) => self.line_of(table, rest),
            DeValue::Array(tables) => self.line_in(tables, rest),
            _ => None,
        };
        deeper.or_else(|| Some(self.line_at(key.span().start)))
    }

    /// The same, where `path` starts with the number of one of `tables`, from 1.
    fn line_in(&self, tables: &[Spanned<DeValue<'_>>], path: &[String]) -> Option<usize> {
        let (number, rest) = path.split_first()?;
        let table = tables.get(number.parse::<usize>().ok()?.checked_sub(1)?)?;
        let deeper = self.line_of(table.get_ref().as_table()?, rest);
        deeper.or_else(|| Some(self.line_at(table.span().start)))
    }

    fn parse(self) -> Result<Policy, PolicyError> {
        match toml::from_str(&self.text) {
            Ok(policy) => Ok(Policy {
                origin: Some(self),
                ..policy
            }),
            // The parser's own `Display` quotes the line, which may hold a password.
            Err(error) => {
                let line = error.span().map(|span| self.line_at(span.start));
                let message = without_value(error.message().trim_end());
                Err(PolicyError {
                    file: self.file,
                    faults: vec![Fault {
                        line,
                        tool: None,
                        key: None,
                        message,
                    }],
                })
            }
        }
    }
}

/// A value of the wrong type may be a secret, as in `args = "--token …"`, and serde quotes it.
fn without_value(message: &str) -> String {
    let parts = message.strip_prefix("invalid type: ").and_then(|rest| {
        let (found, expected) = rest.rsplit_once(", expected ")?;
        Some((found.split(['"', '`']).next()?.trim_end(), expected))
    });
    match parts {
        Some((kind, expected)) => format!("invalid type: {kind}, expected {expected}"),
        None => message.to_owned(),
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}

impl Policy {
    /// Reads a TOML file. An unknown key is an error that names its line.
    ///
    /// Whether the policy is safe is a matter for [`check`](Self::check), which building a harness
    /// calls.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let file = Some(path.as_ref().to_owned());
        match fs::read_to_string(path) {
            Ok(text) => Origin { file, text }.parse(),
            Err(error) => {
                let message = format!("cannot read the policy: {error}");
                Err(PolicyError {
                    file,
                    faults: vec![Fault {
                        line: None,
                        tool: None,
                        key: None,
                        message,
                    }],
                })
            }
        }
    }

    /// The folder that the policy's relative paths start at: its file's, or else the current one.
    pub fn folder(&self) -> &Path {
        let file = self
            .origin
            .as_ref()
            .and_then(|origin| origin.file.as_deref());
        let folder = file
            .and_then(Path::parent)
            .filter(|folder| *folder != Path::new(""));
        folder.unwrap_or(Path::new("."))
    }

    /// Gives each complaint about a key its line, and puts them in the file's order.
    pub(crate) fn error(&self, complaints: Vec<(Vec<String>, String)>) -> PolicyError {
        let origin = self.origin.as_ref();
        let document = origin.and_then(|origin| DeTable::parse(&origin.text).ok());
        let fault = |(path, message): (Vec<String>, String)| Fault {
            line: origin
                .zip(document.as_ref())
                .and_then(|(origin, document)| origin.line_of(document.get_ref(), &path)),
            tool: path.get(1).filter(|_| path[0] == "tools").cloned(),
            key: path.get(2).filter(|_| path[0] == "tools").cloned(),
            message: format!("{}: {message}", path.join(".").escape_debug()),
        };
        let mut faults: Vec<_> = complaints.into_iter().map(fault).collect();
        faults.sort_by_key(|fault| fault.line);
        PolicyError {
            file: origin.and_then(|origin| origin.file.clone()),
            faults,
        }
    }
}

impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        Origin {
            file: None,
            text: text.to_owned(),
        }
        .parse()
    }
}
