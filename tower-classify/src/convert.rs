//! How any error becomes a [`Failure`].

use std::convert::Infallible;

use crate::{
    BoxError, Class, Failure,
    recognise::{self, Redirects},
};

impl Failure {
    /// The error of a call, with the class that it is known to have.
    ///
    /// That is the class of a `Failure` anywhere among its sources, or of a [common
    /// error](crate#common-errors). Any other error is ambiguous.
    pub fn from_error(error: impl Into<BoxError>) -> Self {
        Self::from_boxed(error.into()).passed_on()
    }

    /// The error of `poll_ready`. No request was handed over, so it is retryable, unless it is a
    /// `Failure` or known to be fatal.
    pub fn from_ready_error(error: impl Into<BoxError>) -> Self {
        let error = match error.into().downcast::<Self>() {
            Ok(failure) => return failure.passed_on(),
            Err(error) => error,
        };
        recognise::error(&*error, Redirects::Possible)
            .filter(|known| known.class() == Class::Fatal)
            .map_or_else(Self::not_ready, Self::never_sent)
            .with_source(error)
    }

    /// Like [`from_error`](Self::from_error), for the code that holds the error and not its caller.
    #[doc(hidden)]
    pub fn from_boxed(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(failure) => *failure,
            Err(error) => Self::read_from(recognise::error(&*error, Redirects::Possible), error),
        }
    }

    pub(crate) fn unknown() -> Self {
        Self::ambiguous("the call failed")
    }

    pub(crate) fn not_ready() -> Self {
        Self::retryable("the service could not take a request").never_sent()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::read_from(recognise::report(&error), error.into())
    }
}

impl From<Infallible> for Failure {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

/// Lets `?` convert each of these, as [`Failure::from_error`] does.
macro_rules! from_errors {
    ($($(#[$feature:meta])* $error:ty,)*) => {$(
        $(#[$feature])*
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::from_error(error)
            }
        }
    )*};
}

from_errors! {
    BoxError,
    std::io::Error,
    tokio::time::error::Elapsed,
    tower::load_shed::error::Overloaded,
    tower::timeout::error::Elapsed,
    #[cfg(feature = "http")]
    hyper::Error,
    #[cfg(feature = "http")]
    hyper_util::client::legacy::Error,
    #[cfg(feature = "reqwest")]
    reqwest::Error,
    #[cfg(feature = "grpc")]
    tonic::Status,
    #[cfg(feature = "grpc")]
    tonic::transport::Error,
}
