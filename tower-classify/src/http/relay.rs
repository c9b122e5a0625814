//! Tells a server's own error response from a sub-call's that its handler has passed on.

use http::{HeaderValue, Response, header};

use super::{FAILURE_CLASS, stated, status};
use crate::{Class, Failure};

/// The extension of a [`problem`](super::problem). Unlike the headers, it stays in this process.
#[derive(Clone, Copy)]
pub(super) struct MadeHere;

/// Whether a response is a sub-call's. A server dates a response as it sends it, so one that has a
/// date has been on the wire. So has a class that was not stated in this process.
pub fn is_passed_on<B>(response: &Response<B>) -> bool {
    let headers = response.headers();
    let states_class = || headers.contains_key(FAILURE_CLASS) && !stated::is_replay(headers);
    (headers.contains_key(header::DATE) || states_class())
        && response.extensions().get::<MadeHere>().is_none()
}

/// Makes an error response state no more than is known: the handler may have had an effect before
/// the call that it is about.
pub(super) fn seal<B>(response: &mut Response<B>) {
    if !status::is_error(response.status()) || !is_passed_on(response) {
        return;
    }
    tracing::debug!(status = %response.status(), "in doubt: a handler passed on a sub-call's response");
    let doubt = HeaderValue::from_static(Class::Ambiguous.as_str());
    response.headers_mut().insert(FAILURE_CLASS, doubt);
    if let Some(verdict) = response.extensions_mut().get_mut::<Failure>() {
        *verdict = verdict.clone().after_effect();
    }
}
