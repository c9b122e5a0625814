use std::time::Duration;

use tokio::time::Instant;
use tower_classify::{ToolName, http::HttpRequest};
use tower_layer::Layer;

use super::{LimitBody, body::BodyLimits};
use crate::{Deadline, DeadlineLayer, RequestDeadline};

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
        HttpDeadlineLayer::new(limit, Protocol::Http)
    }

    /// Like [`http`](Self::http), for a gRPC client or server.
    ///
    /// A request's `grpc-timeout` shortens the limit, and is then set to the time that is left. So
    /// a handler inherits its client's deadline, and passes it on in its own calls. To add no limit
    /// of your own, give [`Duration::MAX`].
    #[cfg(feature = "grpc")]
    pub fn grpc(limit: Duration) -> HttpDeadlineLayer {
        HttpDeadlineLayer::new(limit, Protocol::Grpc)
    }
}

/// The layer of [`DeadlineLayer::http`] and its gRPC twin.
#[derive(Clone, Debug)]
pub struct HttpDeadlineLayer {
    deadline: DeadlineLayer,
    idle: Option<Duration>,
    protocol: Protocol,
}

impl HttpDeadlineLayer {
    fn new(limit: Duration, protocol: Protocol) -> Self {
        Self {
            deadline: DeadlineLayer::new(limit),
            idle: None,
            protocol,
        }
    }

    /// Also fails a response whose body keeps its reader waiting this long for the next part.
    #[must_use]
    pub fn idle(mut self, limit: Duration) -> Self {
        self.idle = Some(limit);
        self
    }

    /// Sets the `tool` label of this layer's metric.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        self.deadline = self.deadline.named(tool);
        self
    }
}

impl<S> Layer<S> for HttpDeadlineLayer {
    type Service = Deadline<LimitBody<S>, Protocol>;

    fn layer(&self, inner: S) -> Self::Service {
        let limits = BodyLimits {
            idle: self.idle,
            protocol: self.protocol,
            name: self.deadline.name.clone(),
        };
        let deadline = DeadlineLayer {
            limit: self.deadline.limit,
            per_request: self.protocol,
            name: self.deadline.name.clone(),
        };
        deadline.layer(LimitBody::new(inner, limits))
    }
}

/// What is spoken, which decides whether requests carry deadlines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Requests carry none.
    Http,
    /// Requests carry `grpc-timeout`.
    #[cfg(feature = "grpc")]
    Grpc,
}

impl<Request: HttpRequest> RequestDeadline<Request> for Protocol {
    fn deadline(&self, _request: &Request) -> Option<Instant> {
        match self {
            Self::Http => None,
            #[cfg(feature = "grpc")]
            Self::Grpc => {
                Instant::now().checked_add(super::grpc_timeout::read(_request.head().headers)?)
            }
        }
    }
}

impl Protocol {
    /// Tells the server of the ambient deadline.
    pub(super) fn announce(self, _request: &mut impl HttpRequest) {
        #[cfg(feature = "grpc")]
        if let (Self::Grpc, Some(left)) = (self, crate::remaining()) {
            super::grpc_timeout::write(left, _request.headers_mut());
        }
    }
}
