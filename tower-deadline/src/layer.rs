use std::{fmt, time::Duration};

use tokio::time::Instant;
use tower_classify::ToolName;
use tower_layer::Layer;

use crate::{Deadline, limit::Limit, moment::Moment};

/// Fails a call that is not done by its deadline, and drops it.
///
/// The deadline is the soonest of the layer's limit, the request's own and the ambient one.
#[derive(Clone)]
pub struct DeadlineLayer<D = ()> {
    pub(crate) limit: Limit,
    pub(crate) per_request: D,
    pub(crate) name: ToolName,
}

impl DeadlineLayer {
    /// Gives each call `limit`, which includes its wait for the service to get ready.
    pub fn new(limit: Duration) -> Self {
        Self::with_limit(Limit::After(limit.into()))
    }

    /// Gives all calls the same absolute deadline.
    pub fn at(deadline: Instant) -> Self {
        Self::with_limit(Limit::At(deadline.into()))
    }

    /// Has no limit of its own, and enforces the ambient deadline or the request's.
    pub fn inherited() -> Self {
        Self::with_limit(Limit::At(Moment::NEVER))
    }

    fn with_limit(limit: Limit) -> Self {
        Self {
            limit,
            per_request: (),
            name: ToolName::default(),
        }
    }
}

impl<D> DeadlineLayer<D> {
    /// Also ends each call at the instant that `deadline` reads from its request.
    ///
    /// `poll_ready` sees no request, so this deadline cannot cut a wait for readiness short; it then
    /// fails the call as not sent. To bound that wait too, put the caller in a [`scope`](crate::scope).
    pub fn per_request<Request, F>(self, deadline: F) -> DeadlineLayer<F>
    where
        F: Fn(&Request) -> Option<Instant>,
    {
        DeadlineLayer {
            limit: self.limit,
            per_request: deadline,
            name: self.name,
        }
    }

    /// Sets the `tool` label of this layer's metric.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.name = tool.into();
        self
    }
}

impl<S, D: Clone> Layer<S> for DeadlineLayer<D> {
    type Service = Deadline<S, D>;

    fn layer(&self, inner: S) -> Self::Service {
        Deadline::new(inner, self.clone())
    }
}

impl<D> fmt::Debug for DeadlineLayer<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadlineLayer")
            .field("limit", &self.limit)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
