use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_classify::http::{HttpRequest, HttpResponse, WithBody};
use tower_service::Service;

use super::{DeadlineBody, body::BodyLimits};

/// Carries the deadline of the [`Deadline`](crate::Deadline) around it over to the response's body.
#[derive(Clone, Debug)]
pub struct LimitBody<S> {
    inner: S,
    limits: BodyLimits,
}

impl<S> LimitBody<S> {
    pub(super) fn new(inner: S, limits: BodyLimits) -> Self {
        Self { inner, limits }
    }
}

impl<S, Request, B> Service<Request> for LimitBody<S>
where
    Request: HttpRequest,
    S: Service<Request>,
    S::Response: HttpResponse<Body = B> + WithBody<DeadlineBody<B>>,
{
    type Response = <S::Response as WithBody<DeadlineBody<B>>>::Output;
    type Error = S::Error;
    type Future = LimitBodyFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        self.limits.protocol.announce(&mut request);
        LimitBodyFuture {
            inner: self.inner.call(request),
            limits: self.limits.clone(),
        }
    }
}

pin_project! {
    /// The future of [`LimitBody`].
    #[derive(Debug)]
    pub struct LimitBodyFuture<F> {
        #[pin]
        inner: F,
        limits: BodyLimits,
    }
}

impl<F, R, B, E> Future for LimitBodyFuture<F>
where
    F: Future<Output = Result<R, E>>,
    R: HttpResponse<Body = B> + WithBody<DeadlineBody<B>>,
{
    type Output = Result<R::Output, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.inner.poll(cx))?.into_http();
        let limit = |body| DeadlineBody::new(body, crate::current(), this.limits.clone());
        Poll::Ready(Ok(R::from_http(response.map(limit))))
    }
}
