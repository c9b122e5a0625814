//! What a rendered failure says about itself, in HTTP and gRPC alike.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::message::find;
use crate::{Class, Code, Failure};

/// The header, or gRPC metadata, that holds the [`Class`] of a rendered failure.
pub const FAILURE_CLASS: HeaderName = HeaderName::from_static("tower-failure-class");

/// The header, or gRPC metadata, that holds the [`Code`] of a rendered failure.
pub const FAILURE_CODE: HeaderName = HeaderName::from_static("tower-failure-code");

/// The wait that is asked for where a status needs one and the failure names none.
pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(1);

pub(crate) fn write(failure: &Failure, headers: &mut HeaderMap) {
    let (class, code) = (failure.class().as_str(), failure.code().as_str());
    headers.insert(FAILURE_CLASS, HeaderValue::from_static(class));
    headers.insert(FAILURE_CODE, HeaderValue::from_static(code));
}

/// Replaces a guess from the status by what the headers state, if they state anything.
pub(crate) fn read(headers: &HeaderMap, guess: Failure) -> Failure {
    let text = |name: HeaderName| find(headers, name.as_str())?.to_str().ok();
    let Some(class) = text(FAILURE_CLASS).and_then(Class::from_name) else {
        return guess;
    };
    // A newer server may know codes that we do not.
    let code = text(FAILURE_CODE).and_then(Code::from_name);
    let message = guess.message().to_owned();
    match code.unwrap_or(guess.code()) {
        // A stored response is about some other request's progress, and will never change.
        Code::InProgress if is_replay(headers) => Failure::new(Code::Rejected, message),
        Code::InProgress => in_progress(message),
        code => Failure::new(code, message),
    }
    .with_class(class)
}

/// Whether the response is the one that the server has stored for the request's key.
pub(crate) fn is_replay(headers: &HeaderMap) -> bool {
    static NAME: HeaderName = HeaderName::from_static("idempotent-replayed");
    headers.get(&NAME).is_some_and(|value| value == "true")
}

/// The server is still at work on an earlier request with this key. It is no outage, and the same
/// request, sent later, gets the result.
pub(crate) fn in_progress(message: String) -> Failure {
    Failure::new(Code::InProgress, message).inviting_retries()
}

/// What a client may be told. Only the messages of refusals and argument faults are written for it.
pub(crate) fn public_message(failure: &Failure) -> &str {
    let code = failure.code();
    let about_the_request = matches!(
        code,
        Code::InvalidArguments | Code::TooLarge | Code::UnknownTool
    );
    if (code.is_refusal() || about_the_request) && failure.class() == code.class() {
        failure.message()
    } else {
        failure.advice()
    }
}

/// The code whose status a failure is rendered with. Other clients know only the status, so it
/// must never say "nothing happened" of a call in doubt.
pub(crate) fn rendered_code(failure: &Failure) -> Code {
    match (failure.code(), failure.class()) {
        (Code::Timeout, _) => Code::Timeout,
        _ => failure.guide(),
    }
}

/// The wait that a client is told of. It invites a repeat, so a call in doubt gets none.
pub(crate) fn wait(failure: &Failure) -> Option<Duration> {
    let may_repeat = failure.class() == Class::Retryable || failure.code() == Code::InProgress;
    failure.retry_after().filter(|_| may_repeat)
}
