use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    Deadline, DeadlineLayer, ResponseFuture, ambient::Ambient, idle, limit::Limit, moment::Moment,
};

impl DeadlineLayer {
    /// Starts the limit again at each report of [`progress`](crate::progress). An enclosing deadline
    /// still ends the call.
    ///
    /// Unlike an [`IdleLayer`](crate::IdleLayer)'s, this limit is the ambient deadline: the call sees
    /// the time that it has left if it reports no more, and a wait that comes before sending ends
    /// as not sent.
    pub fn renewed_by_progress(self) -> RenewLayer {
        RenewLayer(self)
    }
}

/// A deadline that progress moves. See [`DeadlineLayer::renewed_by_progress`].
#[derive(Clone, Debug)]
pub struct RenewLayer(DeadlineLayer);

impl<S> Layer<S> for RenewLayer {
    type Service = Renew<S>;

    fn layer(&self, inner: S) -> Renew<S> {
        Renew {
            inner: self.0.layer(inner),
            limit: self.0.limit,
        }
    }
}

/// The service of [`RenewLayer`].
#[derive(Clone, Debug)]
pub struct Renew<S> {
    inner: Deadline<S>,
    limit: Limit,
}

impl<S, Request> Service<Request> for Renew<S>
where
    S: Service<Request, Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = RenewFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        RenewFuture {
            callers: Ambient::get().deadline,
            call: self.inner.call(request),
            limit: self.limit,
        }
    }
}

pin_project! {
    /// The future of [`Renew`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct RenewFuture<F> {
        #[pin]
        call: ResponseFuture<F>,
        limit: Limit,
        callers: Moment,
    }
}

impl<F, T, E> Future for RenewFuture<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (this, reports) = (self.project(), idle::reports());
        this.call.poll_renewing(cx, || {
            (idle::reports() != reports).then(|| {
                let own = this.limit.deadline(Moment::now());
                (own, own.min(*this.callers))
            })
        })
    }
}
