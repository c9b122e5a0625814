use std::{any::Any, borrow::Cow, fmt};

use tower_classify::BoxError;

use crate::{Class, Code, Failure};

/// Why a tool failed, and whether it knows that nothing happened.
///
/// Any error converts with `?`, and a [common one](tower_classify#common-errors) gets its code. In a
/// write, that never says that nothing happened: the tool may have done part of its work before.
/// Such an error's text is not shown to the model either, unless it is a [`Failure`]. The
/// constructors are for what the tool does know.
#[derive(Clone, Debug)]
pub struct ToolError(pub(super) Failure);

impl ToolError {
    /// The tool changed nothing, and the same call will fail again. The model reads `message`.
    pub fn rejected(message: impl Into<Cow<'static, str>>) -> Self {
        Self::nothing_happened(Failure::new(Code::ToolError, message).with_class(Class::Fatal))
    }

    /// The tool changed nothing, and the same call may work later. It is retried.
    pub fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self::nothing_happened(Failure::retryable(message))
    }

    /// An error for the model to read, to which the policy's `errors` may give a class. Otherwise it
    /// is not retried, and for a write it leaves doubt unless the policy says `errors_change_nothing`.
    pub fn reported(message: impl Into<Cow<'static, str>>) -> Self {
        Failure::new(Code::ToolError, message).into()
    }

    /// Nothing happened before the step that failed, so that step's class is the call's.
    ///
    /// Use it on a write's first request: `charge().await.map_err(ToolError::nothing_happened)?`.
    /// If that request was itself ambiguous, or has no class, so is the call.
    pub fn nothing_happened(error: impl Into<BoxError> + 'static) -> Self {
        Self(Self::from(error).0.only_request())
    }
}

impl<E: Into<BoxError> + 'static> From<E> for ToolError {
    fn from(error: E) -> Self {
        // Boxing anyhow's error would hide the type of what it holds.
        let mut error = Some(error);
        let any: &mut dyn Any = &mut error;
        let report = any.downcast_mut().and_then(Option::<anyhow::Error>::take);
        let other = || error.map(|error| Failure::from_boxed(error.into()));
        let failure = report.map(Failure::from).or_else(other);
        Self(failure.expect("the error is in one of the two"))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
