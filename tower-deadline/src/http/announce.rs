use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure, capacity, http::HttpRequest, misuse::CloneService};
use tower_layer::Layer;
use tower_service::Service;

use super::grpc_timeout;
use crate::{Expired, ambient::Ambient, moment::Moment};

/// The part of [`DeadlineLayer::grpc`](crate::DeadlineLayer::grpc) that makes an [`Announce`].
#[derive(Clone, Copy, Debug)]
pub struct AnnounceLayer(pub(super) ());

impl<S: CloneService> Layer<S> for AnnounceLayer {
    type Service = Announce<S>;

    fn layer(&self, inner: S) -> Announce<S> {
        Announce { inner }
    }
}

/// Sends each request with the time that is left, as `grpc-timeout`.
///
/// A `Buffer` calls its service on a task of its own, where the caller's deadline is unknown, but
/// the caller polls the future. So the request is sent at the first poll, and the future takes the
/// ready service along, which is why that must be `Clone`. If it is not, put the `Buffer` beneath
/// the deadline layer.
#[derive(Clone, Debug)]
pub struct Announce<S> {
    inner: S,
}

impl<S, Request> Service<Request> for Announce<S>
where
    Request: HttpRequest,
    S: Service<Request, Error: Into<BoxError>> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = AnnounceFuture<S, Request>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let call = Some((capacity::take_ready(&mut self.inner), request));
        let state = State::Unsent { call };
        AnnounceFuture { state }
    }
}

pin_project! {
    /// The future of [`Announce`].
    #[must_use = "futures do nothing unless polled"]
    pub struct AnnounceFuture<S: Service<Request>, Request> {
        #[pin]
        state: State<S, Request>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S: Service<Request>, Request> {
        Unsent { call: Option<(S, Request)> },
        Sent { #[pin] future: S::Future },
    }
}

impl<S, Request> Future for AnnounceFuture<S, Request>
where
    Request: HttpRequest,
    S: Service<Request, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            let (mut service, mut request) = match state.as_mut().project() {
                StateProjection::Unsent { call } => call.take().expect("polled after completion"),
                StateProjection::Sent { future } => {
                    return future.poll(cx).map_err(Failure::from_error);
                }
            };
            let deadline = Ambient::get().deadline;
            if deadline != Moment::NEVER {
                let left = deadline.since(Moment::now());
                if left.is_zero() {
                    tracing::debug!("not sent: the deadline has passed");
                    return Poll::Ready(Err(Expired.into()));
                }
                grpc_timeout::write(left, request.headers_mut());
            }
            state.set(State::Sent {
                future: service.call(request),
            });
        }
    }
}

impl<S: Service<Request>, Request> fmt::Debug for AnnounceFuture<S, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnnounceFuture").finish_non_exhaustive()
    }
}
