//! A tier's share of the time.

use std::{
    future::{Pending, pending},
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use tokio::time::Instant;
use tower_classify::{BoxError, Code, Failure};
use tower_deadline::{Within, scope, within};

#[derive(Clone, Copy)]
pub(crate) struct TimeShare {
    /// Whether a later tier needs time too.
    pub(crate) leaves_time: bool,
    pub(crate) limit: Option<Duration>,
}

impl TimeShare {
    /// When a tier that starts now must end.
    pub(crate) fn end(self) -> Option<Instant> {
        let deadline = tower_deadline::current();
        let halves = self.leaves_time && deadline.is_some();
        if !halves && self.limit.is_none() {
            return deadline;
        }
        let now = Instant::now();
        let shared = deadline.map(|end| if halves { now + (end - now) / 2 } else { end });
        let limited = self.limit.and_then(|limit| now.checked_add(limit));
        shared.into_iter().chain(limited).min()
    }
}

pin_project! {
    /// A call that is given up at the end of its share.
    pub(crate) struct TimeLimited<F> {
        #[pin]
        call: F,
        #[pin]
        expiry: Within<Pending<()>>,
    }
}

impl<F> TimeLimited<F> {
    pub(crate) fn new(call: F) -> Self {
        let expiry = within(pending());
        Self { call, expiry }
    }

    pub(crate) fn poll_until<T, E: Into<BoxError>>(
        self: Pin<&mut Self>,
        end: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<T, Failure>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut this = self.project();
        let Some(end) = end else {
            return this.call.poll(cx).map_err(Failure::from_error);
        };
        let mut poll_call = |cx: &mut Context<'_>| {
            pin!(scope(end, this.call.as_mut()))
                .poll(cx)
                .map_err(Failure::from_error)
        };
        let poll = poll_call(cx);
        if poll.is_ready() || pin!(scope(end, this.expiry)).poll(cx).is_pending() {
            return poll;
        }
        // The layers inside speak first: they may know that nothing was sent.
        match poll_call(cx) {
            Poll::Pending => {
                Poll::Ready(Err(Failure::new(Code::Timeout, "no answer came in time")))
            }
            ready => ready,
        }
    }
}
