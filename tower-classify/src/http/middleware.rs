//! Between a [`Failure`] and the error of reqwest-middleware.

use std::{
    error::Error as StdError,
    fmt, io, iter,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http_body::{Body, Frame};
use reqwest_middleware::Error;

use crate::{
    BoxError, Code, Failure,
    recognise::{self, AnyError, Redirects},
};

/// Gives back the failure that the error was made from, or reads it as any other error.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Middleware(error) => Self::from_error(OfMiddleware(error)),
            Error::Reqwest(error) if !error.is_body() => error.into(),
            // The outer error is transparent, so this reads what the body error holds.
            carrier => Self::from_error(carrier),
        }
    }
}

/// Gives back the error that the failure was made from, if that says all that the failure does.
///
/// Any other failure is carried whole: as `Error::Reqwest` if `is_timeout` or `is_connect` is true
/// of it, and as `Error::Middleware` otherwise.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let failure = match original(failure) {
            Ok(error) => return error,
            Err(failure) => failure,
        };
        let chain = || iter::successors(Some(&failure as &AnyError), |&error| error.source());
        let is_timeout = |it: &Failure| it.code() == Code::Timeout;
        let is_transport = |it: &reqwest::Error| it.is_connect() || it.is_timeout();
        if chain().filter_map(|it| it.downcast_ref()).any(is_timeout) {
            in_reqwest_error(io::Error::new(io::ErrorKind::TimedOut, failure).into())
        } else if chain().filter_map(|it| it.downcast_ref()).any(is_transport) {
            in_reqwest_error(failure.into())
        } else {
            Self::middleware(failure)
        }
    }
}

fn original(failure: Failure) -> Result<Error, Failure> {
    let meaning = |it: &Failure| (it.code(), it.class(), it.allows_retries());
    let says_all = failure.source().is_some_and(|source| {
        let alone = recognise::error(source, Redirects::Possible).unwrap_or_else(Failure::unknown);
        meaning(&alone) == meaning(&failure)
    });
    if !says_all {
        return Err(failure);
    }
    (failure.into_source().map(Error::Reqwest))
        .or_else(|failure| failure.into_source().map(|OfMiddleware(it)| it.into()))
        .or_else(Failure::into_source::<Error>)
}

/// `is_timeout` and `is_connect` search the sources of a `reqwest::Error`, and of nothing else. That
/// type has no constructor, but a body puts one around the error that it fails with.
fn in_reqwest_error(source: BoxError) -> Error {
    let mut body = reqwest::Body::wrap(FailingBody(Some(source)));
    match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Err(error))) => Error::Reqwest(error),
        _ => unreachable!("the body fails at once"),
    }
}

struct FailingBody(Option<BoxError>);

impl Body for FailingBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(self.0.take().map(Err))
    }
}

/// Keeps a middleware's error among the sources with its own type, which anyhow's box would hide.
#[derive(Debug)]
struct OfMiddleware(anyhow::Error);

impl fmt::Display for OfMiddleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a middleware failed")
    }
}

impl StdError for OfMiddleware {
    fn source(&self) -> Option<&AnyError> {
        Some(self.0.as_ref())
    }
}
