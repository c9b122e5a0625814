use std::{
    fmt,
    hash::Hash,
    task::{Context, Poll},
    time::Duration,
};

use tower_classify::{BoxError, Failure, Renewable};
use tower_service::Service;

use crate::{Circuit, Judge, PerKey, ResponseFuture, permit::Permit};

/// The service of [`BreakerLayer`](crate::BreakerLayer).
pub struct Breaker<S, C = Circuit, J = ()> {
    inner: Renewable<S>,
    circuits: C,
    judge: J,
    /// Set if `poll_ready` found the circuit open. It did not ask the inner service then, so the
    /// next call must be refused even if the circuit has closed since.
    refusal: Option<Duration>,
}

impl<S, C, J> Breaker<S, C, J> {
    pub(crate) fn new(inner: S, circuits: C, judge: J) -> Self {
        Self {
            inner: Renewable::new(inner),
            circuits,
            judge,
            refusal: None,
        }
    }
}

impl<S, J, Request> Service<Request> for Breaker<S, Circuit, J>
where
    S: Service<Request>,
    S::Error: Into<BoxError>,
    J: Judge<S::Response> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, J>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        // A call that will be refused neither waits for the service nor reserves its capacity.
        self.refusal = self.circuits.wait();
        if self.refusal.is_some() {
            return Poll::Ready(Ok(()));
        }
        self.inner
            .get_mut()
            .poll_ready(cx)
            .map_err(Failure::from_ready_error)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        let permit = match self.refusal.take() {
            Some(wait) => Err(wait),
            None => Permit::acquire(self.circuits.clone()),
        };
        match permit {
            Ok(permit) => ResponseFuture::admitted(
                self.inner.get_mut().call(request),
                permit,
                self.judge.clone(),
            ),
            Err(wait) => {
                // The circuit may have opened during the wait for readiness, or after it.
                self.inner.renew();
                ResponseFuture::refused(wait)
            }
        }
    }
}

impl<S, K, F, J, Request> Service<Request> for Breaker<S, PerKey<K, F>, J>
where
    S: Service<Request> + Clone,
    S::Error: Into<BoxError>,
    K: Hash + Eq,
    F: Fn(&Request) -> K,
    J: Judge<S::Response> + Clone,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, J>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner
            .get_mut()
            .poll_ready(cx)
            .map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match Permit::acquire(self.circuits.circuit_of(&request)) {
            Ok(permit) => ResponseFuture::admitted(
                self.inner.get_mut().call(request),
                permit,
                self.judge.clone(),
            ),
            Err(wait) => {
                // The key was unknown in `poll_ready`. What that reserved goes to the other keys.
                self.inner = self.inner.clone();
                ResponseFuture::refused(wait)
            }
        }
    }
}

impl<S: Clone, C: Clone, J: Clone> Clone for Breaker<S, C, J> {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            circuits: self.circuits.clone(),
            judge: self.judge.clone(),
            refusal: None,
        }
    }
}

impl<S: fmt::Debug, C: fmt::Debug, J> fmt::Debug for Breaker<S, C, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Breaker")
            .field("inner", &self.inner)
            .field("circuits", &self.circuits)
            .finish_non_exhaustive()
    }
}
