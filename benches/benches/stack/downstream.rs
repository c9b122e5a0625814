//! The services at the bottom of each stack. They do no work, so the layers are all that is timed.

use std::{
    error::Error,
    fmt,
    marker::PhantomData,
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Poll},
};

use tower::Service;
use tower_classify::Failure;

#[derive(Clone, Copy)]
pub(crate) enum Behaviour {
    /// Answers at once.
    Ready,
    /// Yields once before it answers, as I/O does.
    Pending,
    /// Rejects the request for good.
    Rejects,
    /// Is down.
    Down,
    /// Fails the first attempt at each call.
    Flaky,
}

/// Each contender gets its errors in the form that is natural to it.
pub(crate) trait Faults {
    fn rejected() -> Self;
    fn down() -> Self;
}

impl Faults for Failure {
    fn rejected() -> Self {
        Self::fatal("rejected")
    }

    fn down() -> Self {
        Self::retryable("down")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Rejected,
    Down,
}

impl Faults for Fault {
    fn rejected() -> Self {
        Self::Rejected
    }

    fn down() -> Self {
        Self::Down
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Error for Fault {}

#[derive(Clone)]
pub(crate) struct Downstream<E>(Behaviour, PhantomData<E>);

impl<E> Downstream<E> {
    pub(crate) fn new(behaviour: Behaviour) -> Self {
        Self(behaviour, PhantomData)
    }
}

impl<E: Faults + Unpin> Service<u64> for Downstream<E> {
    type Response = u64;
    type Error = E;
    type Future = Answer<E>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: u64) -> Answer<E> {
        Answer(self.0, request, PhantomData)
    }
}

pub(crate) struct Answer<E>(Behaviour, u64, PhantomData<E>);

impl<E: Faults + Unpin> Future for Answer<E> {
    type Output = Result<u64, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        static FAILED_LAST: AtomicBool = AtomicBool::new(false);
        Poll::Ready(match self.0 {
            Behaviour::Pending => {
                self.0 = Behaviour::Ready;
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Behaviour::Rejects => Err(E::rejected()),
            Behaviour::Down => Err(E::down()),
            Behaviour::Flaky if !FAILED_LAST.fetch_not(Relaxed) => Err(E::down()),
            Behaviour::Ready | Behaviour::Flaky => Ok(self.1),
        })
    }
}
