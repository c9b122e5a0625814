use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::runtime::Handle;
use tower_classify::Failure;

use crate::ResponseFuture;

/// The future of [`ServerIdempotent`](super::ServerIdempotent).
///
/// Once a keyed request has been polled, dropping this hands the rest of the work to a task. A
/// server drops it when the client goes away, and that client will be back for the response.
pub struct ServerFuture<T: Send + 'static> {
    work: Option<ResponseFuture<T>>,
    keyed: bool,
    started: bool,
}

impl<T: Send + 'static> ServerFuture<T> {
    pub(super) fn new(work: ResponseFuture<T>, keyed: bool) -> Self {
        Self {
            work: Some(work),
            keyed,
            started: false,
        }
    }
}

impl<T: Send + 'static> Future for ServerFuture<T> {
    type Output = Result<T, Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // Taken out, so that work which has panicked is not resumed.
        let mut work = self.work.take().expect("polled after completion");
        let poll = work.as_mut().poll(cx);
        if poll.is_pending() {
            self.work = Some(work);
            self.started = true;
        }
        poll
    }
}

impl<T: Send + 'static> Drop for ServerFuture<T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take().filter(|_| self.keyed && self.started)
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

impl<T: Send + 'static> fmt::Debug for ServerFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerFuture").finish_non_exhaustive()
    }
}
