use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure, capacity, http::HttpRequest, misuse::CloneService};
use tower_layer::Layer;
use tower_service::Service;

use super::grpc_timeout;
use crate::Expired;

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

    fn call(&mut self, request: Request) -> Self::Future {
        AnnounceFuture {
            unsent: Some((capacity::take_ready(&mut self.inner), request)),
            sent: None,
        }
    }
}

pin_project! {
    /// The future of [`Announce`].
    #[must_use = "futures do nothing unless polled"]
    pub struct AnnounceFuture<S: Service<Request>, Request> {
        unsent: Option<(S, Request)>,
        #[pin]
        sent: Option<S::Future>,
    }
}

impl<S, Request> Future for AnnounceFuture<S, Request>
where
    Request: HttpRequest,
    S: Service<Request, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some((mut service, mut request)) = this.unsent.take() {
            match crate::remaining() {
                Some(Duration::ZERO) => {
                    tracing::debug!("not sent: the deadline has passed");
                    return Poll::Ready(Err(Expired.into()));
                }
                Some(left) => grpc_timeout::write(left, request.headers_mut()),
                None => {}
            }
            this.sent.set(Some(service.call(request)));
        }
        let sent = this.sent.as_pin_mut().expect("polled after completion");
        sent.poll(cx).map_err(Failure::from_error)
    }
}

impl<S: Service<Request>, Request> fmt::Debug for AnnounceFuture<S, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnnounceFuture").finish_non_exhaustive()
    }
}
