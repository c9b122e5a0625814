//! Bounded waits, which set no timer for an answer that is already there.

use std::{pin::Pin, time::Duration};

use futures_util::future::poll_immediate;
use tokio::time::{Instant, sleep, timeout};

/// Gives up after `limit`, or at the ambient deadline.
pub(crate) async fn at_most<F: Future + ?Sized>(
    limit: Duration,
    mut future: Pin<&mut F>,
) -> Option<F::Output> {
    if let Some(output) = poll_immediate(future.as_mut()).await {
        return Some(output);
    }
    let limited = Box::pin(tower_deadline::within(timeout(limit, future)));
    limited.await.ok()?.ok()
}

/// The time that one call may spend on duplicates and recovery.
pub(crate) struct Patience {
    began: Instant,
    limit: Duration,
}

impl Patience {
    /// Until the ambient deadline, or for `otherwise` if there is none.
    pub(crate) fn new(otherwise: Duration) -> Self {
        Self {
            began: Instant::now(),
            limit: tower_deadline::remaining().unwrap_or(otherwise),
        }
    }

    pub(crate) fn left(&self) -> Duration {
        self.limit.saturating_sub(self.began.elapsed())
    }

    /// Sleeps, unless no time would be left afterwards.
    pub(crate) async fn pause(&self, time: Duration) -> bool {
        time < self.left() && tower_deadline::within(sleep(time)).await.is_ok()
    }

    /// Sleeps until the store is worth reading again. The wait grows with the time spent, so an
    /// answer is late by an eighth at most.
    pub(crate) async fn pause_to_poll(&self) -> bool {
        let (least, most) = (Duration::from_millis(1), Duration::from_millis(250));
        let time = (self.began.elapsed() / 8).min(self.left() / 2);
        self.pause(time.clamp(least, most)).await
    }
}

/// A random wait that doubles with each round, from 50 ms to 5 s.
pub(crate) fn backoff(round: u32) -> Duration {
    let most = (50 << round.min(7)).min(5000);
    Duration::from_millis(fastrand::u64(most / 2..=most))
}
