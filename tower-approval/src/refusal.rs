//! What the gate tells a caller whose call it did not send.

use std::error::Error;

use tower_classify::{Code, Failure};

use crate::{Decision, Edit, Request, RequestId, Verdict};

pub(crate) fn pending(id: RequestId) -> Failure {
    let message = format!("a person has yet to decide request {id}");
    Failure::new(Code::ApprovalPending, message)
        .with_request_id(id.to_string())
        .never_sent()
}

pub(crate) fn denied(decision: Option<&Decision>) -> Failure {
    match decision.map(|decision| &decision.verdict) {
        Some(Verdict::Denied { reason }) if !reason.trim().is_empty() => Failure::new(
            Code::Denied,
            format!("a person refused this call: {reason}"),
        ),
        _ => Failure::new(Code::Denied, "a person refused this call"),
    }
    .never_sent()
}

pub(crate) fn expired() -> Failure {
    Failure::new(
        Code::ApprovalUnavailable,
        "the request for approval expired, or was withdrawn",
    )
    .never_sent()
}

pub(crate) fn approver_failed(failure: Failure) -> Failure {
    if failure.code() == Code::InputRequired {
        return failure;
    }
    Failure::new(
        Code::ApprovalUnavailable,
        "the question for approval got no answer",
    )
    .never_sent()
    .with_source(failure)
}

pub(crate) fn done(request: &Request) -> Failure {
    let failure = Failure::new(
        Code::ResultUnavailable,
        "an identical call used the approval and succeeded",
    );
    match Edit::of(request) {
        Some(edit) => with_edit(&failure, &edit),
        None => failure,
    }
}

pub(crate) fn in_doubt() -> Failure {
    Failure::new(
        Code::InProgress,
        "the same call was approved and sent, and its outcome is not known yet",
    )
}

pub(crate) fn not_ready() -> Failure {
    Failure::new(
        Code::Timeout,
        "the call is approved, but there was no time left to send it",
    )
    .never_sent()
}

pub(crate) fn store_failed(error: impl Error + Send + Sync + 'static) -> Failure {
    store_silent().with_source(error)
}

pub(crate) fn store_silent() -> Failure {
    Failure::new(Code::StoreUnavailable, "the approval could not be checked").never_sent()
}

/// The failure of an edited call, which would mislead a model that did not know of the edit.
pub(crate) fn with_edit(failure: &Failure, edit: &Edit) -> Failure {
    let message = format!("{edit} Then: {}", failure.message());
    failure.clone().with_message(message)
}
