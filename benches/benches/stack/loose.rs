//! The glue that makes a stack of tower's retry, its `TpsBudget` and recloser.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use recloser::{AsyncRecloser, ErrorPredicate, Recloser, RecloserFuture};
use tokio::time::{Sleep, sleep};
use tower::{
    BoxError, Service,
    retry::{
        Policy,
        budget::{Budget, TpsBudget},
    },
};

use crate::downstream::Fault;

/// Tells an outage from a rejection or a refusal.
pub(crate) trait Transient {
    fn is_transient(&self) -> bool;
}

impl Transient for Fault {
    fn is_transient(&self) -> bool {
        *self == Self::Down
    }
}

impl Transient for BoxError {
    fn is_transient(&self) -> bool {
        self.downcast_ref() != Some(&Fault::Rejected)
    }
}

impl<E: Transient> Transient for recloser::Error<E> {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Inner(error) if error.is_transient())
    }
}

#[derive(Clone)]
pub(crate) struct Budgeted {
    budget: Arc<TpsBudget>,
    retries_left: u32,
}

impl Budgeted {
    pub(crate) fn new() -> Self {
        Self {
            budget: Arc::new(TpsBudget::new(Duration::from_secs(10), 10, 2.0)),
            retries_left: 2,
        }
    }
}

impl<E: Transient> Policy<u64, u64, E> for Budgeted {
    type Future = Sleep;

    fn retry(&mut self, _: &mut u64, result: &mut Result<u64, E>) -> Option<Sleep> {
        let Err(error) = result else {
            self.budget.deposit();
            return None;
        };
        self.retries_left = self.retries_left.checked_sub(1)?;
        (error.is_transient() && self.budget.withdraw()).then(|| sleep(crate::stacks::BACKOFF))
    }

    fn clone_request(&mut self, request: &u64) -> Option<u64> {
        Some(*request)
    }
}

#[derive(Clone)]
pub(crate) struct Reclosing<S>(AsyncRecloser, S);

impl<S> Reclosing<S> {
    pub(crate) fn new(inner: S) -> Self {
        let recloser = Recloser::custom().error_rate(0.9).build();
        Self(recloser.into(), inner)
    }
}

pub(crate) struct IsTransient;

impl<E: Transient> ErrorPredicate<E> for IsTransient {
    fn is_err(&self, error: &E) -> bool {
        error.is_transient()
    }
}

impl<S: Service<u64, Error: Transient>> Service<u64> for Reclosing<S> {
    type Response = S::Response;
    type Error = recloser::Error<S::Error>;
    type Future = RecloserFuture<S::Future, IsTransient>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.1.poll_ready(cx).map_err(recloser::Error::Inner)
    }

    fn call(&mut self, request: u64) -> Self::Future {
        self.0.call_with(IsTransient, self.1.call(request))
    }
}
