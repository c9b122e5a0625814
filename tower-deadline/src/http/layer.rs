use std::{sync::Arc, time::Duration};

use tower_classify::{ToolName, http::Head};
use tower_layer::{Identity, Layer};

use super::{LimitBody, Limits, RequestLimits, limits::Protocol};
use crate::{Deadline, DeadlineLayer};

impl DeadlineLayer {
    /// Gives each HTTP call `limit`, from its start to the end of its response's body.
    ///
    /// A body that runs out of time yields a `TIMEOUT` and is dropped, which closes the connection
    /// or resets the stream.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower_deadline::DeadlineLayer;
    /// let events = DeadlineLayer::http(Duration::from_secs(600)).idle(Duration::from_secs(30));
    /// ```
    pub fn http(limit: Duration) -> HttpDeadlineLayer {
        HttpDeadlineLayer::new(limit, Protocol::Http, Identity::new())
    }

    /// Like [`http`](Self::http), for a gRPC client or server.
    ///
    /// A request's `grpc-timeout` shortens the limit, and is then set to the time that is left. So
    /// a handler inherits its client's deadline, and passes it on in its own calls. To add no limit
    /// of your own, give [`Duration::MAX`].
    ///
    /// The service beneath must be `Clone`, as tonic's are. See [`Announce`](super::Announce).
    #[cfg(feature = "grpc")]
    pub fn grpc(limit: Duration) -> HttpDeadlineLayer<super::AnnounceLayer> {
        HttpDeadlineLayer::new(limit, Protocol::Grpc, super::AnnounceLayer(()))
    }
}

/// The layer of [`DeadlineLayer::http`] and its gRPC twin. `A` tells the server of the deadline.
#[derive(Clone, Debug)]
pub struct HttpDeadlineLayer<A = Identity> {
    deadline: DeadlineLayer<RequestLimits>,
    announce: A,
}

impl<A> HttpDeadlineLayer<A> {
    fn new(limit: Duration, protocol: Protocol, announce: A) -> Self {
        let DeadlineLayer { limit, name, .. } = DeadlineLayer::new(limit);
        let per_request = RequestLimits {
            protocol,
            idle: None,
            limits_of: None,
        };
        let deadline = DeadlineLayer {
            limit,
            per_request,
            name,
        };
        Self { deadline, announce }
    }

    /// Also fails a response whose body keeps its reader waiting this long for the next part.
    #[must_use]
    pub fn idle(mut self, limit: Duration) -> Self {
        self.deadline.per_request.idle = Some(limit);
        self
    }

    /// Gives some routes or methods other limits, longer or shorter, in place of both of the
    /// layer's own. A request for which `limits` returns `None` keeps the layer's.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use tower_deadline::{DeadlineLayer, http::Limits};
    ///
    /// let stream = Limits::new(Duration::from_secs(3600)).idle(Duration::from_secs(30));
    /// let deadline = DeadlineLayer::http(Duration::from_secs(10))
    ///     .limits_of(move |request| request.path.ends_with("/events").then_some(stream));
    /// ```
    ///
    /// A call still ends with its caller's deadline, so give a longer limit to every deadline layer
    /// of a stack. `poll_ready` sees no request, so a wait for readiness has the layer's own limit.
    #[must_use]
    pub fn limits_of(
        mut self,
        limits: impl Fn(&Head<'_>) -> Option<Limits> + Send + Sync + 'static,
    ) -> Self {
        self.deadline.per_request.limits_of = Some(Arc::new(limits));
        self
    }

    /// Sets the `tool` label of this layer's metric.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.deadline = self.deadline.named(tool);
        self
    }
}

impl<S, A: Layer<S>> Layer<S> for HttpDeadlineLayer<A> {
    type Service = Deadline<LimitBody<A::Service>, RequestLimits>;

    fn layer(&self, inner: S) -> Self::Service {
        let (limits, name) = (&self.deadline.per_request, &self.deadline.name);
        let inner = self.announce.layer(inner);
        self.deadline
            .layer(LimitBody::new(inner, limits.clone(), name.clone()))
    }
}
