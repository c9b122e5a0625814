//! Tells a model what it can do about a failure, where that depends on the tool.

use std::sync::Arc;

use futures_util::TryFutureExt;

use super::stage::StageLayer;
use crate::{
    Class, Code, Effect, Failure,
    policy::{Scope, ToolPolicy},
    tool::Spec,
};

const SAFE_TO_REPEAT: &str = "It may still have taken effect. Send the same call again, unchanged: \
    that cannot do it twice.";
const BY_THE_ERROR: &str = "Nothing was changed. Unless the error says that it will pass, change \
    the call or take another way.";
const MEND_FIRST: &str = "Part of it may have taken effect, so look first if you can. For a while it \
    cannot start afresh, even if reworded, until another write has succeeded. Put right what the \
    error names with a different write and then try again, or take another way.";
const NO_USABLE_ANSWER: &str = "Nothing was changed. Ask for something else, or take another way.";

pub(super) fn layer(tool: &Arc<Spec>) -> StageLayer {
    let tool = tool.clone();
    StageLayer::from_fn(move |call, next| {
        let tool = tool.clone();
        next.send(call)
            .map_err(move |failure| match step(&tool.policy, &failure) {
                Some(step) if failure.next_step().is_none() => failure.with_next_step(step),
                _ => failure,
            })
    })
}

fn step(tool: &ToolPolicy, failure: &Failure) -> Option<&'static str> {
    match (failure.class(), failure.code()) {
        // A read's doubts count as retryable, but a missing file or a malformed answer will recur.
        (Class::Retryable, Code::ToolError) => Some(BY_THE_ERROR),
        (Class::Retryable, Code::InvalidResult) => Some(NO_USABLE_ANSWER),
        (Class::Ambiguous, Code::ToolError) if tool.scope == Scope::Call => Some(MEND_FIRST),
        (Class::Ambiguous, code) if may_pass(code) && repeat_ends_doubt(tool) => {
            Some(SAFE_TO_REPEAT)
        }
        _ => None,
    }
}

/// Whether a later try may fare better, which it will not after an answer such as a 404.
fn may_pass(code: Code) -> bool {
    code.class() == Class::Retryable
        || matches!(
            code,
            Code::Timeout | Code::Cancelled | Code::Failed | Code::InProgress
        )
}

pub(crate) fn repeat_ends_doubt(tool: &ToolPolicy) -> bool {
    tool.status_check.is_some()
        || tool.effect_of_retry() == Effect::Idempotent && tool.fallback.is_empty()
}

/// What a repeat of a call in doubt would achieve, for the tool's `NAME_status`.
pub(crate) fn in_doubt(tool: &ToolPolicy) -> &'static str {
    let doubt = Failure::ambiguous("");
    step(tool, &doubt).unwrap_or(doubt.advice())
}
