use std::{
    cell::Cell,
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use tower_classify::Failure;
use tower_state_store::Key;

use super::tasks::Tasks;
use crate::ResponseFuture;

thread_local! {
    /// Says, to the [`ServerFuture`] that is polling, that its handler has begun and now waits.
    static HANDLER_WAITS: Cell<bool> = const { Cell::new(false) };
}

tokio::task_local! {
    /// The id of the record whose handler is being polled.
    static HANDLING: u128;
}

/// Whether this code runs as part of the handler of `record`.
pub(super) fn is_handling(record: Key) -> bool {
    HANDLING.try_with(|id| *id == record.id).unwrap_or(false)
}

/// Marks the part of a request's work that must go on, whatever its client does.
pub(super) fn to_its_end<F: Future>(
    record: Key,
    mut work: Pin<&mut F>,
) -> impl Future<Output = F::Output> {
    poll_fn(move |cx| {
        let poll = HANDLING.sync_scope(record.id, || work.as_mut().poll(cx));
        HANDLER_WAITS.set(poll.is_pending());
        poll
    })
}

/// The future of [`ServerIdempotent`](super::ServerIdempotent).
///
/// A server drops it when the client goes away, and that client will be back for the response. So
/// a keyed handler moves to a task when it first waits. If it moved only on the drop, it would lose
/// its task-locals only then, which no ordinary test would show.
pub struct ServerFuture<T: Send + 'static> {
    work: ResponseFuture<T>,
    /// Where a keyed request's work may still have to move.
    tasks: Option<Arc<Tasks>>,
}

impl<T: Send + 'static> ServerFuture<T> {
    pub(super) fn new(work: ResponseFuture<T>, tasks: Option<Arc<Tasks>>) -> Self {
        Self { work, tasks }
    }
}

impl<T: Send + 'static> Future for ServerFuture<T> {
    type Output = Result<T, Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        HANDLER_WAITS.set(false);
        let poll = self.work.as_mut().poll(cx);
        if HANDLER_WAITS.take()
            && let Some(tasks) = self.tasks.take()
        {
            tasks.take_over(&mut self.work);
            return self.work.as_mut().poll(cx);
        }
        poll
    }
}

impl<T: Send + 'static> fmt::Debug for ServerFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerFuture").finish_non_exhaustive()
    }
}
