//! Decides what a tool's failure says of the whole call.

use std::error::Error;

use regex::Regex;
use tower_classify::BoxError;

use super::{Tool, ToolError};
use crate::{Class, Code, Effect, Failure, policy::ToolPolicy};

/// The source of a tool's error that came from the code beneath the tool. That may be a lost
/// answer, so a write's `errors_change_nothing` does not cover it.
#[derive(Debug, thiserror::Error)]
#[error("the tool passed an error on")]
#[cfg_attr(not(feature = "rig"), allow(dead_code))]
pub(crate) struct Thrown(#[source] pub(crate) BoxError);

pub(crate) struct Classifier {
    errors: Vec<(Regex, Class)>,
    reads: bool,
    errors_change_nothing: bool,
    trusts_classes: bool,
}

impl Classifier {
    /// The policy has been checked, so its patterns compile.
    pub(crate) fn new(tool: &Tool, policy: &ToolPolicy) -> Self {
        let reads = policy.effect == Effect::Read;
        let rules = policy.errors.iter();
        Self {
            errors: rules
                .filter_map(|rule| Some((rule.compile().ok()?, rule.class)))
                .collect(),
            reads,
            errors_change_nothing: policy.errors_change_nothing,
            trusts_classes: reads || tool.trusts_classes,
        }
    }

    pub(crate) fn classify(&self, ToolError(failure): ToolError) -> Failure {
        if let Some(class) = self.class_by_rule(&failure) {
            return classified(failure, class);
        }
        let is_thrown = failure.source().is_some_and(<dyn Error>::is::<Thrown>);
        let changes_nothing = self.reads || (self.errors_change_nothing && !is_thrown);
        match failure.code() {
            Code::ToolError if changes_nothing => failure.with_class(Class::Fatal),
            _ if failure.is_of_only_request() || self.trusts_classes => failure,
            _ => failure.after_effect(),
        }
    }

    /// A rule also overrides the class that a server has stated, whose error is then the source.
    fn class_by_rule(&self, failure: &Failure) -> Option<Class> {
        let is_reported = |it: &Failure| {
            (it.code(), it.class()) == (Code::ToolError, Class::Ambiguous)
                && it.message() == failure.message()
        };
        let source = failure.source().and_then(|source| source.downcast_ref());
        if !is_reported(failure) && !source.is_some_and(is_reported) {
            return None;
        }
        let mut rules = self.errors.iter();
        let rule = rules.position(|(pattern, _)| pattern.is_match(failure.message()))?;
        let class = self.errors[rule].1;
        tracing::debug!(rule, %class, "one of the policy's `errors` matches the tool's error");
        Some(class)
    }
}

/// A tool's own error, now that its class is known. `TOOL_ERROR` is for one that nobody has
/// classified, and no layer retries that, counts it as an outage, or falls back from it.
pub(crate) fn classified(reported: Failure, class: Class) -> Failure {
    let text = reported.message().to_owned();
    let failure = match class {
        Class::Retryable => Failure::retryable(text),
        Class::Fatal => Failure::fatal(text),
        Class::Ambiguous => Failure::ambiguous(text),
    };
    match reported.retry_after() {
        Some(wait) => failure.with_retry_after(wait),
        None => failure,
    }
    .with_source(reported)
}
