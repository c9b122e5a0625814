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

impl<S, P, Request> Service<Request> for Retry<S, P>
where
    S: Service<Request> + Clone,
    S::Error: Into<BoxError>,
    P: Strategy<Request, S::Response> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S, P, Request>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let (policy, strategy) = (self.policy.clone(), self.strategy.clone());
        let effect = policy.effect.unwrap_or_else(|| strategy.effect(&request));
        let copy = (policy.max_attempts > 1)
            .then(|| strategy.clone_request(&request))
            .flatten();
        let attempt = self.inner.call(request);
        // The used instance goes with the call, and with it any capacity that a refusal left it.
        let spare = copy.map(|copy| (capacity::take_ready(&mut self.inner), copy));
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
