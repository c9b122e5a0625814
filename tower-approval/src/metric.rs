//! The `tool_approvals_total` metric, and the log line that goes with each count.

use tower_classify::{Code, Failure};

pub(crate) fn count(tool: &str, outcome: &'static str) {
    tracing::debug!(tool, outcome, "at the approval gate");
    metrics::counter!("tool_approvals_total", "tool" => tool.to_owned(), "outcome" => outcome)
        .increment(1);
}

/// The outcome of a call that the gate did not send.
pub(crate) fn of_refusal(failure: &Failure) -> &'static str {
    match failure.code() {
        Code::Denied => "denied",
        Code::ApprovalPending | Code::InputRequired => "pending",
        Code::InProgress | Code::ResultUnavailable => "duplicate",
        _ => "unavailable",
    }
}
