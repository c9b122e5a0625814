use regex::Regex;
use serde::Deserialize;

use crate::Class;

/// One of a tool's [`errors`](super::ToolPolicy#structfield.errors).
///
/// ```
/// use tower_harness::{Class, policy::{ErrorRule, ToolPolicy}};
///
/// let search = ToolPolicy::read().errors([
///     ErrorRule::new("^HTTP 429", Class::Retryable),
///     ErrorRule::new("^HTTP 5", Class::Ambiguous),
/// ]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ErrorRule {
    /// A regular expression, which may match anywhere in the error's text. In a file it is `match`.
    #[serde(rename = "match")]
    pub pattern: String,
    /// What such an error says of the whole call.
    #[serde(with = "ClassName")]
    pub class: Class,
}

impl ErrorRule {
    /// Gives `class` to the errors that match `pattern`. The policy's check refuses an invalid one.
    pub fn new(pattern: impl Into<String>, class: Class) -> Self {
        Self {
            pattern: pattern.into(),
            class,
        }
    }

    pub(crate) fn compile(&self) -> Result<Regex, String> {
        compile_regex(&self.pattern)
    }
}

/// The error is one line, for a policy's list of faults.
pub(crate) fn compile_regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        format!("{pattern:?} is not a regular expression: {cause}")
    })
}

#[derive(Deserialize)]
#[serde(remote = "Class", rename_all = "lowercase")]
enum ClassName {
    Retryable,
    Fatal,
    Ambiguous,
}
