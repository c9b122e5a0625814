use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::{Buffered, protocol::Protocol};
use crate::{BoxError, Failure};

/// Turns failures into responses, for a server whose services may not fail. It goes outermost.
///
/// A response carries the failure's class and code, which our classifier reads back, and no text
/// of the inner error.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_classify::{Failure, RespondLayer};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let server = ServiceBuilder::new()
///     .layer(RespondLayer::http())
///     .service_fn(|_: http::Request<String>| async {
///         Err::<http::Response<String>, _>(Failure::retryable("the pool is empty"))
///     });
///
/// let Ok(response) = server.oneshot(http::Request::default()).await;
/// assert_eq!(response.status(), 503);
/// assert_eq!(response.headers()["tower-failure-class"], "retryable");
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RespondLayer {
    protocol: Protocol,
}

impl RespondLayer {
    /// Writes each failure as an RFC 9457 [`problem`](super::problem).
    pub fn http() -> Self {
        Self {
            protocol: Protocol::Http,
        }
    }

    /// Writes each failure as a gRPC status.
    ///
    /// It also goes outermost on a tonic client, which would otherwise report failures as `UNKNOWN`.
    #[cfg(feature = "grpc")]
    pub fn grpc() -> Self {
        Self {
            protocol: Protocol::Grpc,
        }
    }
}

/// The extension of a response that was made from a failure: by a [`RespondLayer`], or by an axum
/// handler that returned one.
///
/// It holds the whole failure, source included, for the layers above to log.
#[derive(Clone, Debug)]
pub struct Rendered(pub Failure);

impl<S> Layer<S> for RespondLayer {
    type Service = Respond<S>;

    fn layer(&self, inner: S) -> Respond<S> {
        Respond {
            inner,
            protocol: self.protocol,
            unready: None,
        }
    }
}

/// The service of [`RespondLayer`].
#[derive(Debug)]
pub struct Respond<S> {
    inner: S,
    protocol: Protocol,
    /// The error of `poll_ready`, which answers the next call.
    unready: Option<Failure>,
}

impl<S: Clone> Clone for Respond<S> {
    fn clone(&self) -> Self {
        let protocol = self.protocol;
        RespondLayer { protocol }.layer(self.inner.clone())
    }
}

impl<S, Request, B> Service<Request> for Respond<S>
where
    S: Service<Request, Response = Response<B>>,
    S::Error: Into<BoxError>,
    B: Body<Data = Bytes>,
{
    type Response = Response<Buffered<B>>;
    type Error = Infallible;
    type Future = RespondFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        if self.unready.is_none() {
            let readiness = ready!(self.inner.poll_ready(cx));
            self.unready = readiness.err().map(Failure::from_ready_error);
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let state = match self.unready.take() {
            Some(failure) => State::Unready { failure },
            None => State::Called {
                future: self.inner.call(request),
            },
        };
        RespondFuture {
            state,
            protocol: self.protocol,
        }
    }
}

pin_project! {
    /// The future of [`Respond`].
    pub struct RespondFuture<F> {
        #[pin]
        state: State<F>,
        protocol: Protocol,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F> {
        Called { #[pin] future: F },
        Unready { failure: Failure },
    }
}

impl<F, B, E> Future for RespondFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    E: Into<BoxError>,
    B: Body<Data = Bytes>,
{
    type Output = Result<Response<Buffered<B>>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = match this.state.project() {
            StateProjection::Called { future } => {
                ready!(future.poll(cx)).map_err(Failure::from_error)
            }
            StateProjection::Unready { failure } => Err(failure.clone()),
        };
        let mut response = match result {
            Ok(response) => response.map(Buffered::new),
            Err(failure) => (this.protocol.render(failure)).map(|body| Buffered::whole(body, None)),
        };
        this.protocol.seal(&mut response);
        Poll::Ready(Ok(response))
    }
}

impl<F> fmt::Debug for RespondFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RespondFuture").finish_non_exhaustive()
    }
}
