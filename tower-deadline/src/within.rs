use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;

use crate::{Expired, alarm::Alarm, ambient::Ambient};

/// Waits for `future`, but gives up at the ambient deadline, just ahead of the deadline layer.
///
/// This is for a wait that comes before sending. The layer would have to call the outcome unknown;
/// the waiter knows that nothing was sent. To be heard, return the failure with no further wait.
///
/// Once the deadline has passed, `future` is not polled again, or at all.
///
/// ```
/// use tokio::sync::Semaphore;
/// use tower_classify::Failure;
///
/// async fn send(slots: &Semaphore) -> Result<(), Failure> {
///     let _slot = tower_deadline::within(slots.acquire()).await?;
///     // Send the request here.
///     Ok(())
/// }
/// ```
pub fn within<F: IntoFuture>(future: F) -> Within<F::IntoFuture> {
    Within {
        future: future.into_future(),
        alarm: Alarm::default(),
    }
}

pin_project! {
    /// The future of [`within`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Within<F> {
        #[pin]
        future: F,
        #[pin]
        alarm: Alarm,
    }
}

impl<F: Future> Future for Within<F> {
    type Output = Result<F::Output, Expired>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let deadline = Ambient::get().deadline;
        // The clock goes first: a wait that ends on the deadline must not lead to a send.
        if deadline.has_passed() {
            tracing::debug!("a wait ends: the deadline has passed");
            return Poll::Ready(Err(Expired));
        }
        let poll = this.future.poll(cx);
        if poll.is_pending() {
            this.alarm.set(deadline, cx);
        }
        poll.map(Ok)
    }
}
