//! What the error of a rig tool says about its call.

use std::error::Error;

use rig_core::tool::{ToolErrorKind, ToolExecutionError};

use crate::{Class, Code, Failure, ToolError, tool::Thrown};

pub(super) fn classify(error: ToolExecutionError) -> ToolError {
    let text = error.model_output().render();
    if error.is_refusal() {
        return ToolError::rejected(text);
    }
    if error.kind() == ToolErrorKind::InvalidArgs {
        return ToolError::nothing_happened(Failure::new(Code::InvalidArguments, text));
    }
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return failure.clone().into();
    }
    // rig's "retryable" says that an error may pass, and not that nothing happened.
    let is_retryable = error.retryable();
    let doubt = |code| Failure::new(code, text.clone()).after_effect();
    let failure = match code_of_kind(&error) {
        Some(code) => doubt(code).with_source(error),
        None if error.source().is_none() => Failure::new(Code::ToolError, text).with_source(error),
        None => {
            let cause = Failure::from_error(error.clone()).code();
            let thrown =
                Failure::new(Code::ToolError, text.clone()).with_source(Thrown(error.into()));
            match cause {
                Code::Failed => thrown,
                // A missing file is no outage, so no breaker may count it.
                known if known.class() == Class::Fatal => thrown,
                // As the source, it is still matched with the policy's `errors`.
                known => doubt(known).with_source(thrown),
            }
        }
    };
    match is_retryable {
        Some(false) => failure.without_retries().into(),
        _ => failure.into(),
    }
}

/// The code of an error that says that no answer came, or that a later call may get one.
fn code_of_kind(error: &ToolExecutionError) -> Option<Code> {
    match error.kind() {
        ToolErrorKind::Timeout => Some(Code::Timeout),
        ToolErrorKind::Cancelled => Some(Code::Cancelled),
        ToolErrorKind::Network => Some(Code::Unavailable),
        _ => (error.retryable() == Some(true)).then_some(Code::Unavailable),
    }
}
