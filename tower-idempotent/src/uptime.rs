//! A steady clock that the processes of one machine share, so that one which starts after a step of
//! the calendar can still tell how old a record is.

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

static START: LazyLock<(Instant, Duration)> =
    LazyLock::new(|| (std::time::Instant::now().into(), since_boot()));

#[cfg(unix)]
fn since_boot() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn since_boot() -> Duration {
    Duration::ZERO
}

/// The machine's uptime, in nanoseconds. It follows tokio's clock when that is paused.
pub(crate) fn now() -> u64 {
    let ((start, uptime), now) = (*START, Instant::now());
    (uptime + (now - start))
        .saturating_sub(start - now)
        .as_nanos() as u64
}

/// The time since [`now`] gave `then`. A reading from another machine or boot gives a wrong answer or
/// none, so use this only to wait longer.
pub(crate) fn since(then: u64) -> Option<Duration> {
    now().checked_sub(then).map(Duration::from_nanos)
}
