//! A fake service's readiness, which a test can stall or break, and which insists on tower's contract.

use std::{
    io, mem,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use tower::BoxError;

/// Clones are stalled and broken together, but each must be polled ready itself.
#[derive(Default)]
pub(crate) struct Readiness {
    shared: Arc<Mutex<Shared>>,
    is_ready: bool,
}

#[derive(Default)]
struct Shared {
    is_stalled: bool,
    is_broken: bool,
    waiting: Vec<Waker>,
}

impl Readiness {
    pub(crate) fn stall(&self) {
        self.shared.lock().is_stalled = true;
    }

    pub(crate) fn resume(&self) {
        let mut shared = self.shared.lock();
        shared.is_stalled = false;
        shared.waiting.drain(..).for_each(Waker::wake);
    }

    pub(crate) fn fail(&self) {
        self.shared.lock().is_broken = true;
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<(), BoxError>> {
        let mut shared = self.shared.lock();
        if shared.is_broken {
            return Poll::Ready(Err(io::Error::other("broken").into()));
        }
        if shared.is_stalled {
            shared.waiting.push(cx.waker().clone());
            return Poll::Pending;
        }
        self.is_ready = true;
        Poll::Ready(Ok(()))
    }

    pub(crate) fn use_up(&mut self) {
        let was_ready = mem::take(&mut self.is_ready);
        assert!(was_ready, "this instance was not polled ready");
    }
}

impl Clone for Readiness {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            is_ready: false,
        }
    }
}
