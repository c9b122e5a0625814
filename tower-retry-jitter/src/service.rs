use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use tower_classify::{BoxError, Failure, capacity};
use tower_service::Service;

use crate::{ResponseFuture, Strategy, attempts::Attempts, policy::Policy};

/// The service of [`RetryLayer`](crate::RetryLayer).
#[derive(Clone)]
pub struct Retry<S, P = ()> {
    pub(crate) inner: S,
    pub(crate) strategy: P,
    pub(crate) policy: Arc<Policy>,
}

/// The inner service must be `Clone`, with an error that converts to `BoxError`, and `P` must be a
/// [`Strategy`] for its requests and responses.
impl<S, P, Request> Service<Request> for Retry<S, P>
where
    S: Service<Request>,
    Request: Retried<S, P>,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = Request::Future;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Request::poll_ready(self, cx)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        request.send(self)
    }
}

/// The bounds of [`Retry`], as one bound on the request.
///
/// Written on the service, they let the compiler rule out `oneshot` before it knows the request,
/// and it then says only that the stack is no service. This way it names the missing `Clone`.
pub trait Retried<S: Service<Self>, P>: Sized {
    type Future: Future<Output = Result<S::Response, Failure>>;

    fn poll_ready(retry: &mut Retry<S, P>, cx: &mut Context<'_>) -> Poll<Result<(), Failure>>;

    fn send(self, retry: &mut Retry<S, P>) -> Self::Future;
}

impl<S, P, Request> Retried<S, P> for Request
where
    S: Service<Request> + Clone,
    S::Error: Into<BoxError>,
    P: Strategy<Request, S::Response> + Clone,
{
    type Future = ResponseFuture<S, P, Request>;

    #[inline]
    fn poll_ready(retry: &mut Retry<S, P>, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        retry
            .inner
            .poll_ready(cx)
            .map_err(Failure::from_ready_error)
    }

    #[inline(always)]
    fn send(self, retry: &mut Retry<S, P>) -> Self::Future {
        let (policy, strategy) = (retry.policy.clone(), retry.strategy.clone());
        let effect = policy.effect.unwrap_or_else(|| strategy.effect(&self));
        let copy = (policy.max_attempts > 1)
            .then(|| strategy.clone_request(&self))
            .flatten();
        let attempt = retry.inner.call(self);
        // The used instance goes with the call, and with it any capacity that a refusal left it.
        let spare = copy.map(|copy| (capacity::take_ready(&mut retry.inner), copy));
        ResponseFuture::new(attempt, Attempts::new(policy, strategy, effect, spare))
    }
}

impl<S: fmt::Debug, P> fmt::Debug for Retry<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("inner", &self.inner)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
