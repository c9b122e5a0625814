//! Ages that a step of the store's calendar cannot falsify.
//!
//! A record's times are on the store's clock, which an operator or NTP may set. Each answer shows how
//! that clock stands to this process's steady one, so a step shows as a change in the difference.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tower_state_store::Record;

/// A smaller difference is drift.
const LEAST_STEP: Duration = Duration::from_secs(1);
const MOST_STEPS: usize = 16;

#[derive(Default)]
pub(super) struct StoreClock(Mutex<Readings>);

#[derive(Default)]
struct Readings {
    last: Option<Reading>,
    steps: VecDeque<Step>,
}

/// The store's clock showed `time` at some moment between `asked` and `answered`.
#[derive(Clone, Copy)]
struct Reading {
    asked: Instant,
    answered: Instant,
    time: SystemTime,
}

struct Step {
    is_forward: bool,
    /// The most that it can have been.
    size: Duration,
    /// The first reading after it.
    seen: Reading,
}

impl StoreClock {
    /// Takes in the time of an answer that has just come.
    pub(super) fn observe(&self, asked: Instant, time: SystemTime) {
        let seen = Reading {
            asked,
            answered: Instant::now(),
            time,
        };
        let mut readings = self.0.lock();
        let Some(last) = readings.last.replace(seen) else {
            return;
        };
        // Both sides are moved to one moment, since either reading may be the earlier.
        let ahead = |by: Instant, of: Instant| {
            let (ours, theirs) = (seen.time + (of - by), last.time + (by - of));
            (ours.duration_since(theirs), theirs.duration_since(ours))
        };
        let step = match (
            ahead(seen.answered, last.asked),
            ahead(seen.asked, last.answered),
        ) {
            ((Ok(least), _), (Ok(size), _)) if least > LEAST_STEP => (true, size),
            ((_, Ok(size)), (_, Ok(least))) if least > LEAST_STEP => (false, size),
            _ => return,
        };
        let (is_forward, size) = step;
        tracing::debug!(is_forward, ?size, "the store's clock has stepped");
        if readings.steps.len() == MOST_STEPS {
            readings.steps.pop_front();
        }
        readings.steps.push_back(Step {
            is_forward,
            size,
            seen,
        });
    }

    /// The least time that has passed since the record was written.
    pub(super) fn least_age(&self, record: &Record) -> Duration {
        let readings = self.0.lock();
        let (mut age, mut floor) = (record.age(), Duration::ZERO);
        for step in &readings.steps {
            // The calendar may now show again the times from before an earlier step.
            if !step.is_forward {
                floor = Duration::ZERO;
            }
            let predates = match step.is_forward {
                true => record.written_at < step.seen.time,
                false => record.written_at > record.read_at + LEAST_STEP,
            };
            if predates && step.is_forward {
                age = age.saturating_sub(step.size);
            }
            if predates {
                floor = step.seen.answered.elapsed();
            }
        }
        age.max(floor)
    }

    /// The most time that has passed between two of the store's times, if that can be said.
    pub(super) fn most_between(&self, then: SystemTime, now: SystemTime) -> Option<Duration> {
        let readings = self.0.lock();
        let set_back = readings
            .steps
            .iter()
            .filter(|step| !step.is_forward && then < step.seen.time + step.size);
        let now = now + set_back.map(|step| step.size).sum::<Duration>();
        (then <= now + LEAST_STEP).then(|| now.duration_since(then).unwrap_or_default())
    }
}
