use crate::{Code, Failure};

/// JSON that is not in the shape that a provider documents. It never quotes a call or a result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {problem}", if pointer.is_empty() { "the value" } else { pointer })]
pub struct FormatError {
    pub(super) pointer: String,
    pub(super) problem: String,
}

impl FormatError {
    /// The JSON pointer to the fault, from the value that was given.
    pub fn pointer(&self) -> &str {
        &self.pointer
    }
}

impl From<FormatError> for Failure {
    fn from(error: FormatError) -> Self {
        let message = format!("the model's reply cannot be read: {error}");
        Self::new(Code::InvalidResult, message).with_source(error)
    }
}
