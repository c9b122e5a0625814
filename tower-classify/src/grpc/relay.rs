//! Tells a handler's own status from a sub-call's that it has passed on.
//!
//! A tonic client and a tonic handler both fail with `Status`, so `?` hands one on unchanged, with
//! any class that it states. But tonic drops its reserved headers whenever it writes a status, and
//! most of the signs here follow from that.

use bytes::Bytes;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Response, header};
use http_body::Body;
use tonic::Status;

use super::{PUSHBACK, classify_metadata, status::status_in};
use crate::http::{Buffered, FAILURE_CLASS, Watch, stated};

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
pub(super) fn was_received(extensions: &Extensions) -> bool {
    let status = extensions.get::<Status>();
    status.is_some_and(|status| {
        status
            .metadata()
            .as_ref()
            .contains_key(header::CONTENT_TYPE)
    })
}

/// `?` also makes a status of an I/O error, and keeps only its kind and its text.
fn is_of_the_system(metadata: &HeaderMap) -> bool {
    let message = metadata.get(Status::GRPC_MESSAGE);
    let message = message.and_then(|message| message.to_str().ok());
    message.is_some_and(|it| it.contains("(os%20error%20")) && !metadata.contains_key(FAILURE_CLASS)
}

fn shows_another_maker(metadata: &HeaderMap) -> bool {
    has_lost_seal(metadata) || is_of_the_system(metadata)
}

/// Whether a handler's response is that of a call which it made. A server dates a response as it
/// sends it, so one that has a date has been on the wire.
pub fn is_passed_on<B>(response: &Response<B>) -> bool {
    response.headers().contains_key(header::DATE) || is_rethrown(response)
}

/// Whether a handler has failed with the `Status` of a call that it made.
pub fn is_rethrown<B>(response: &Response<B>) -> bool {
    was_received(response.extensions()) || shows_another_maker(response.headers())
}

/// Makes a response's error status state no more than is known, and seals it, wherever it comes.
pub(crate) fn seal<B: Body<Data = Bytes>>(response: &mut Response<Buffered<B>>) {
    if is_error(response.headers()) {
        // A date is no sign here: this layer also goes on clients, where every response has one.
        let is_rethrown = is_rethrown(response);
        seal_status(response.headers_mut(), is_rethrown);
    } else {
        response.body_mut().watch(SealTrailers);
    }
}

struct SealTrailers;

impl Watch for SealTrailers {
    fn on_trailers(&mut self, trailers: &mut HeaderMap) {
        if is_error(trailers) {
            // A date belongs to headers, so here it is from those of another response.
            let is_passed_on = trailers.contains_key(header::DATE) || shows_another_maker(trailers);
            seal_status(trailers, is_passed_on);
        }
    }
}

fn is_error(metadata: &HeaderMap) -> bool {
    status_in(metadata).is_some_and(|code| code != "0")
}

fn seal_status(metadata: &mut HeaderMap, is_passed_on: bool) {
    if is_passed_on {
        tracing::debug!("in doubt: a handler passed on a sub-call's status");
        state_doubt(metadata);
    }
    metadata.insert(SEALED, HeaderValue::from_static("1"));
    metadata.insert(SEAL, HeaderValue::from_static("status"));
}

/// Makes an error status ambiguous, and keeps its code.
pub(super) fn state_doubt(metadata: &mut HeaderMap) {
    let Some(failure) = classify_metadata(metadata, false) else {
        return;
    };
    if failure.retry_after().is_some() {
        // It would invite a repeat.
        metadata.remove(PUSHBACK);
    }
    stated::write(&failure.after_effect(), metadata);
}
