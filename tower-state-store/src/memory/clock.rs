use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// Nanoseconds since the store was made.
pub(super) type Tick = u64;

pub(super) const NEVER: Tick = Tick::MAX;

/// Tokio's clock, set once by the calendar.
pub(super) struct Clock {
    started: Instant,
    started_at: SystemTime,
}

impl Clock {
    pub(super) fn start() -> Self {
        Self {
            started: Instant::now(),
            started_at: SystemTime::now(),
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Tick {
        ticks(self.started.elapsed())
    }

    #[inline]
    pub(super) fn time(&self, tick: Tick) -> SystemTime {
        self.started_at + Duration::from_nanos(tick)
    }

    /// `None` for a time before the store was made.
    pub(super) fn tick(&self, time: SystemTime) -> Option<Tick> {
        time.duration_since(self.started_at).ok().map(ticks)
    }
}

#[inline]
pub(super) fn ticks(duration: Duration) -> Tick {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}
