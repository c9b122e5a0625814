use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use pin_project_lite::pin_project;
use tower_classify::{
    ToolName,
    http::{HttpRequest, HttpResponse, WithBody},
};
use tower_service::Service;

use super::{DeadlineBody, RequestLimits, body::BodyLimits};
use crate::{ambient::Ambient, moment::Moment};

/// Carries the deadline of the [`Deadline`](crate::Deadline) around it over to the response's body.
#[derive(Clone, Debug)]
pub struct LimitBody<S> {
    inner: S,
    limits: RequestLimits,
    name: ToolName,
}

impl<S> LimitBody<S> {
    pub(super) fn new(inner: S, limits: RequestLimits, name: ToolName) -> Self {
        Self {
            inner,
            limits,
            name,
        }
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

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let limits = BodyLimits {
            idle: self.limits.idle(&request),
            protocol: self.limits.protocol,
            name: self.name.clone(),
        };
        let inner = self.inner.call(request);
        LimitBodyFuture { inner, limits }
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
        let response = ready!(this.inner.poll(cx))?;
        let deadline = Ambient::get().deadline;
        let limit = |body| DeadlineBody::new(body, deadline, this.limits.clone());
        if R::HIDES_BODY {
            let idle = this.limits.idle.unwrap_or(Duration::MAX);
            let is_enough = |inner: &Limited| inner.deadline <= deadline && inner.idle <= idle;
            if response.extensions().get().is_some_and(is_enough) {
                return Poll::Ready(Ok(response.hand_on(limit)));
            }
            return Poll::Ready(Ok(response.wrap_body(limit, Limited { deadline, idle })));
        }
        Poll::Ready(Ok(R::from_http(response.into_http().map(limit))))
    }
}

/// The extension that tells a layer further out which limits the body has already. An inner layer's
/// deadline includes its callers', so one layer of a stack usually does the work for all.
#[derive(Clone)]
struct Limited {
    deadline: Moment,
    idle: Duration,
}
