//! The errors of HTTP and gRPC clients.

use std::{error::Error, io};

use super::{AnyError, Downcast, Redirects, chain, not_connected, timed_out};
use crate::Failure;

/// A client's own error is the last word on its request, whatever lies beneath it.
#[cfg_attr(not(feature = "reqwest"), allow(unused_variables))]
pub(super) fn recognise(error: &(impl Downcast + ?Sized), redirects: Redirects) -> Option<Failure> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.get() {
        return Some(of_reqwest(error, redirects));
    }
    #[cfg(feature = "grpc")]
    if let Some(error) = error.get::<tonic::transport::Error>() {
        return Some(if find::<tonic::TimeoutExpired>(error).is_some() {
            timed_out()
        } else {
            by_cause(error, find::<tonic::ConnectError>(error).is_some())
        });
    }
    if let Some(error) = error.get::<hyper_util::client::legacy::Error>() {
        return Some(by_cause(error, error.is_connect()));
    }
    Some(by_cause(error.get::<hyper::Error>()?, false))
}

#[cfg(feature = "reqwest")]
fn of_reqwest(error: &reqwest::Error, redirects: Redirects) -> Failure {
    let answered = |status| Failure::from_status(status, &http::HeaderMap::new());
    if let Some(failure) = error.status().and_then(answered) {
        return failure;
    }
    let failure = if error.is_builder() {
        Failure::fatal("the request is not valid HTTP")
    } else if error.is_timeout() && !error.is_connect() {
        timed_out()
    } else {
        by_cause(error, error.is_connect())
    };
    match redirects {
        // A request that could not be built has no URL. One that was redirected to a bad URL has.
        Redirects::Possible if !error.is_builder() || error.url().is_some() => {
            failure.after_effect()
        }
        _ => failure,
    }
}

fn by_cause(error: &AnyError, never_connected: bool) -> Failure {
    if never_connected {
        not_connected()
    } else if find(error).is_some_and(was_turned_away) {
        Failure::retryable("the service turned the request away")
    } else if find(error).is_some_and(hyper::Error::is_timeout)
        || find(error).is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::TimedOut)
        || find(error).is_some_and(|it: &Failure| it.code() == crate::Code::Timeout)
    {
        timed_out()
    } else {
        Failure::unknown()
    }
}

/// The two HTTP/2 signals that promise that a request was not processed (RFC 9113, 8.7). h2 gives a
/// graceful GOAWAY only to the streams above the last one that the server took.
fn was_turned_away(error: &h2::Error) -> bool {
    error.is_remote()
        && match error.reason() {
            Some(h2::Reason::REFUSED_STREAM) => error.is_reset(),
            Some(h2::Reason::NO_ERROR) => error.is_go_away(),
            _ => false,
        }
}

fn find<T: Error + 'static>(error: &AnyError) -> Option<&T> {
    chain(error).find_map(|error| error.downcast_ref())
}
