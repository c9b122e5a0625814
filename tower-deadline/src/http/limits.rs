use std::{fmt, sync::Arc, time::Duration};

use tokio::time::Instant;
use tower_classify::http::{Head, HttpRequest};

use crate::RequestDeadline;

/// The time that the calls of one route or method get, in
/// [`limits_of`](super::HttpDeadlineLayer::limits_of).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    total: Duration,
    idle: Option<Duration>,
}

impl Limits {
    /// Gives a call `total`, from its start to the end of its response's body, and no idle limit.
    pub const fn new(total: Duration) -> Self {
        Self { total, idle: None }
    }

    /// Also fails a response whose body keeps its reader waiting this long for the next part.
    #[must_use]
    pub const fn idle(mut self, limit: Duration) -> Self {
        self.idle = Some(limit);
        self
    }
}

type LimitsOf = dyn Fn(&Head<'_>) -> Option<Limits> + Send + Sync;

/// What is spoken, which decides whether requests carry deadlines.
#[derive(Clone, Copy, Debug)]
pub(super) enum Protocol {
    Http,
    #[cfg(feature = "grpc")]
    Grpc,
}

/// What an [`HttpDeadlineLayer`](super::HttpDeadlineLayer) reads from a request: the limits of its
/// route, and in gRPC its `grpc-timeout`.
#[derive(Clone)]
pub struct RequestLimits {
    pub(super) protocol: Protocol,
    /// The idle limit of a request that has no limits of its own.
    pub(super) idle: Option<Duration>,
    pub(super) limits_of: Option<Arc<LimitsOf>>,
}

impl RequestLimits {
    fn of(&self, request: &impl HttpRequest) -> Option<Limits> {
        self.limits_of.as_ref()?(&request.head())
    }

    pub(super) fn idle(&self, request: &impl HttpRequest) -> Option<Duration> {
        self.of(request).map_or(self.idle, |limits| limits.idle)
    }
}

impl<Request: HttpRequest> RequestDeadline<Request> for RequestLimits {
    fn deadline(&self, _request: &Request) -> Option<Instant> {
        match self.protocol {
            Protocol::Http => None,
            #[cfg(feature = "grpc")]
            Protocol::Grpc => {
                let timeout = super::grpc_timeout::read(_request.headers())?;
                Instant::now().checked_add(timeout)
            }
        }
    }

    fn limit(&self, request: &Request) -> Option<Duration> {
        self.of(request).map(|limits| limits.total)
    }
}

impl fmt::Debug for RequestLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestLimits")
            .field("protocol", &self.protocol)
            .field("idle", &self.idle)
            .finish_non_exhaustive()
    }
}
