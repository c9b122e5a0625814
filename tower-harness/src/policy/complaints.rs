use std::fmt::Display;

use super::{Policy, PolicyError};

/// Collects faults, each with the path of the key that it is about.
#[derive(Debug, Default)]
pub(crate) struct Complaints(Vec<(Vec<String>, String)>);

impl Complaints {
    pub(crate) fn about(&mut self, path: &[&str]) -> Table<'_> {
        Table {
            found: self,
            path: path.iter().map(|&key| key.to_owned()).collect(),
        }
    }

    pub(crate) fn into_result(self, policy: &Policy) -> Result<(), PolicyError> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(policy.error(self.0))
        }
    }
}

/// Takes the complaints about one table.
pub(crate) struct Table<'a> {
    found: &'a mut Complaints,
    path: Vec<String>,
}

impl Table<'_> {
    /// Complains of `key`, or of the whole table if that is empty.
    pub(crate) fn when(&mut self, wrong: bool, key: &str, message: impl Display) -> &mut Self {
        if wrong {
            let key = (!key.is_empty()).then(|| key.to_owned());
            let path = self.path.iter().cloned().chain(key).collect();
            self.found.0.push((path, message.to_string()));
        }
        self
    }
}
