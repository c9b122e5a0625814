//! Bounded waits, which set no timer for an answer that is already there.

use std::{pin::Pin, time::Duration};

use futures_util::future::{Either, poll_immediate};
use tokio::time::{Instant, sleep, timeout};
use tower_deadline::{Backoff, Scope};

const SHORTEST_POLL: Duration = Duration::from_millis(1);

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

/// Makes `deadline` the ambient one for `future`, if there is any and it comes sooner.
pub fn until<F: Future>(deadline: Option<Instant>, future: F) -> Either<Scope<F>, F> {
    match deadline {
        Some(deadline) => Either::Left(tower_deadline::scope(deadline, future)),
        None => Either::Right(future),
    }
}

/// The time that one call may spend on duplicates and recovery.
pub(crate) struct WaitBudget {
    began: Instant,
    limit: Duration,
}

impl WaitBudget {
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

    /// Sleeps until the store is worth reading again.
    pub(crate) async fn pause_to_poll(&self) -> bool {
        let time = poll_pause(self.began).min(self.left() / 2);
        self.pause(time.max(SHORTEST_POLL)).await
    }
}

/// The wait before the store is worth reading again. It grows with the time spent, so an answer is
/// late by an eighth at most.
pub fn poll_pause(began: Instant) -> Duration {
    (began.elapsed() / 8).clamp(SHORTEST_POLL, Duration::from_millis(250))
}

/// A random wait that doubles with each round, from 50 ms to 5 s.
pub(crate) fn backoff(round: u32) -> Duration {
    const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));
    BACKOFF.delay_in_upper_half(round + 1)
}
