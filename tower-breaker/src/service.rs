use std::{
    fmt,
    hash::Hash,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tower_classify::{
    BoxError, Failure,
    capacity::{self, Releasable},
};
use tower_service::Service;

use crate::{Circuit, Judge, PerKey, ResponseFuture, machine::Ticket, permit::Permit};

/// The service of [`BreakerLayer`](crate::BreakerLayer).
pub struct Breaker<S, C = Circuit, J = ()> {
    inner: Releasable<S>,
    circuits: C,
    judge: J,
    /// Set if `poll_ready` found the circuit open. It did not ask the inner service then, so the
    /// next call must be refused even if the circuit has closed since.
    refusal: Option<Duration>,
    /// Set while the service is unready because its circuit is open.
    admitting: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

impl<S, C, J> Breaker<S, C, J> {
    pub(crate) fn new(inner: S, circuits: C, judge: J) -> Self {
        Self {
            inner: Releasable::new(inner),
            circuits,
            judge,
            refusal: None,
            admitting: None,
        }
    }

    #[inline(always)]
    fn send<Request>(
        &mut self,
        request: Request,
        circuit: Circuit,
        ticket: Ticket,
    ) -> ResponseFuture<S::Future, J>
    where
        S: Service<Request>,
        J: Clone,
    {
        // The permit comes first, so that a panic in `call` frees a probe's slot.
        let (permit, judge) = (Permit::new(circuit, ticket), self.judge.clone());
        let future = self.inner.get_mut().call(request);
        ResponseFuture::admitted(future, permit, judge)
    }
}

impl<S, J> Breaker<S, Circuit, J> {
    /// Waits until the circuit would admit a call, and holds no capacity meanwhile.
    #[cold]
    fn poll_admitting(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let admitting = self.admitting.get_or_insert_with(|| {
            tracing::debug!(tool = %self.circuits.options().name, "not ready: the circuit is open");
            self.inner.release();
            Box::pin(self.circuits.clone().admitting())
        });
        ready!(admitting.as_mut().poll(cx));
        (self.admitting, self.refusal) = (None, None);
        Poll::Ready(())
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
        if self.refusal.is_some() || self.admitting.is_some() {
            if !self.circuits.options().unready_while_open {
                return Poll::Ready(Ok(()));
            }
            ready!(self.poll_admitting(cx));
        }
        self.inner
            .get_mut()
            .poll_ready(cx)
            .map_err(Failure::from_ready_error)
    }

    #[inline(always)]
    fn call(&mut self, request: Request) -> Self::Future {
        match self.refusal.map_or_else(|| self.circuits.admit(), Err) {
            Ok(ticket) => self.send(request, self.circuits.clone(), ticket),
            Err(wait) => {
                // The circuit may have opened during the wait for readiness, or after it.
                self.inner.release();
                log_refusal(&self.circuits, wait);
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
        let circuit = self.circuits.circuit_of(&request);
        match circuit.admit() {
            Ok(ticket) => self.send(request, circuit, ticket),
            Err(wait) => {
                // The key was unknown in `poll_ready`. What that reserved goes to the other keys.
                capacity::release(self.inner.get_mut());
                log_refusal(&circuit, wait);
                ResponseFuture::refused(wait)
            }
        }
    }
}

fn log_refusal(circuit: &Circuit, wait: Duration) {
    tracing::debug!(tool = %circuit.options().name, ?wait, "refused: the circuit is open");
}

impl<S: Clone, C: Clone, J: Clone> Clone for Breaker<S, C, J> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            circuits: self.circuits.clone(),
            judge: self.judge.clone(),
            refusal: None,
            admitting: None,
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
