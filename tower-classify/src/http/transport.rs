use std::{error::Error, io, iter};

use crate::{BoxError, Code, Failure};

type AnyError = dyn Error + 'static;

/// The failure of a request that got no response. `redirectable` says that a client which
/// follows redirects may have done so, and that its error can be about a later request than ours.
pub(super) fn classify(error: BoxError, redirectable: bool) -> Failure {
    // A generic layer beneath us may have wrapped the error without knowing it.
    let failure = Failure::from_error(error);
    let source = failure.unclassified_source();
    let maybe_later = redirectable && source.is_some_and(follows_redirects);
    match source.and_then(recognise) {
        Some(known) if maybe_later => known.after_effect().with_source_of(failure),
        Some(known) => known.with_source_of(failure),
        None => failure,
    }
}

/// Told by the error and not the request, since reqwest may sit behind an adapter.
#[cfg_attr(not(feature = "reqwest"), allow(unused_variables))]
fn follows_redirects(error: &AnyError) -> bool {
    #[cfg(feature = "reqwest")]
    if error.is::<reqwest::Error>() {
        return true;
    }
    false
}

/// Only a client's own error proves that nothing was sent. Deeper inside an error that we do not
/// know, a refused connection may be that of a second request.
pub(crate) fn recognise(error: &AnyError) -> Option<Failure> {
    if let Some(error) = error.downcast_ref::<hyper_util::client::legacy::Error>() {
        return by_cause(error, error.is_connect());
    }
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return if error.is_builder() {
            Some(Failure::fatal("the request is not valid HTTP"))
        } else if error.is_timeout() && !error.is_connect() {
            Some(timed_out())
        } else {
            by_cause(error, error.is_connect())
        };
    }
    #[cfg(feature = "grpc")]
    if error.is::<tonic::transport::Error>() {
        return if find::<tonic::TimeoutExpired>(error).is_some() {
            Some(timed_out())
        } else {
            by_cause(error, find::<tonic::ConnectError>(error).is_some())
        };
    }
    let kind = error.downcast_ref::<io::Error>()?.kind();
    by_cause(error, kind == io::ErrorKind::ConnectionRefused)
}

fn by_cause(error: &AnyError, never_connected: bool) -> Option<Failure> {
    if never_connected {
        Some(Failure::retryable(
            "no connection to the service could be made",
        ))
    } else if find(error).is_some_and(was_turned_away) {
        Some(Failure::retryable("the service turned the request away"))
    } else {
        (find::<io::Error>(error)?.kind() == io::ErrorKind::TimedOut).then(timed_out)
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

fn timed_out() -> Failure {
    Failure::new(Code::Timeout, "the service did not answer in time")
}

fn find<T: Error + 'static>(error: &AnyError) -> Option<&T> {
    iter::successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref())
}
