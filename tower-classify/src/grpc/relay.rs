//! Tells a handler's own status from a sub-call's that it has passed on.
//!
//! A tonic client and a tonic handler both fail with `Status`, so `?` hands one on unchanged, with
//! any class that it states. But tonic drops its reserved headers whenever it writes a status, and
//! two signs follow from that.

use http::{HeaderMap, HeaderName, HeaderValue, Response, header::CONTENT_TYPE};
use tonic::Status;

use super::{PUSHBACK, classify_headers};
use crate::http::stated;

/// Says that the status was given a [`SEAL`].
const SEALED: HeaderName = HeaderName::from_static("tower-failure-sealed");

/// One of tonic's reserved headers, which means nothing in a response.
const SEAL: HeaderName = HeaderName::from_static("grpc-message-type");

/// The sign that reaches a client, whatever layers the server in between has.
pub(super) fn has_lost_seal(metadata: &HeaderMap) -> bool {
    metadata.contains_key(SEALED) && !metadata.contains_key(SEAL)
}

/// The sign that a server's own layers see, whatever client the handler used: only a status that
/// was read from a response has a content type.
pub(super) fn was_received<B>(response: &Response<B>) -> bool {
    let status = response.extensions().get::<Status>();
    status.is_some_and(|status| status.metadata().as_ref().contains_key(CONTENT_TYPE))
}

/// Whether a handler's response is the status of a call that it made.
pub fn is_passed_on<B>(response: &Response<B>) -> bool {
    was_received(response) || has_lost_seal(response.headers())
}

/// Makes a response that is only an error status state no more than is known, and seals it.
pub(crate) fn seal<B>(response: &mut Response<B>) {
    let status = response.headers().get(Status::GRPC_STATUS);
    if status.is_none_or(|code| code == "0") {
        return;
    }
    if is_passed_on(response)
        && let Some(failure) = classify_headers(response, false)
    {
        tracing::debug!(code = %failure.code(), "in doubt: a handler passed on a sub-call's status");
        stated::write(&failure, response.headers_mut());
        if failure.retry_after().is_some() {
            // It would invite a repeat.
            response.headers_mut().remove(PUSHBACK);
        }
    }
    let headers = response.headers_mut();
    headers.insert(SEALED, HeaderValue::from_static("1"));
    headers.insert(SEAL, HeaderValue::from_static("status"));
}
