//! The wait for a service to get ready, which is part of a call's time.
//!
//! Tower does not tell a service that its caller has stopped waiting. So a wait wakes its task at
//! intervals, and one that goes unpolled counts as abandoned and is not charged to the next call.

use std::{pin::Pin, task::Context, time::Duration};

use tokio::time::Instant;

use crate::{
    alarm::{self, Alarm},
    ambient::{current, earliest},
    limit::Limit,
};

const PULSE: Duration = Duration::from_millis(100);
const ABANDONED_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Wait {
    since: Instant,
    polled: Instant,
    is_ready: bool,
    alarm: Option<Pin<Box<Alarm>>>,
}

impl Wait {
    pub(crate) fn start() -> Self {
        let now = Instant::now();
        Self {
            since: now,
            polled: now,
            is_ready: false,
            alarm: None,
        }
    }

    /// Notes that the service is not ready, and returns whether to give up on it.
    pub(crate) fn on_pending(&mut self, limit: Limit, cx: &mut Context<'_>) -> bool {
        let now = Instant::now();
        // A test that moves the clock straight to the deadline skips the pulses.
        let just_due = limit
            .deadline(self.since)
            .is_some_and(|due| due <= now && now - due <= ABANDONED_AFTER);
        // A caller whose own time is up may never call, and then this wait is nobody's.
        let caller_left = current().is_some_and(|deadline| deadline <= now);
        if caller_left || (now - self.polled > ABANDONED_AFTER && !just_due) {
            self.since = now;
        }
        (self.polled, self.is_ready) = (now, false);

        let deadline = earliest(limit.deadline(self.since), current());
        if deadline.is_some_and(|deadline| deadline <= now) {
            return true;
        }
        if let Some(deadline) = deadline {
            let at = deadline.min(now + PULSE);
            if !alarm::delegate(at, cx) {
                let alarm = self.alarm.get_or_insert_with(|| Box::pin(Alarm::default()));
                alarm.as_mut().set(at, cx);
            }
        }
        false
    }

    pub(crate) fn on_ready(&mut self) {
        if self.is_ready {
            return;
        }
        let now = Instant::now();
        if now - self.polled > ABANDONED_AFTER {
            self.since = now;
        }
        (self.polled, self.is_ready, self.alarm) = (now, true, None);
    }

    /// The deadline of a call that is made `now`, after this wait.
    #[cold]
    pub(crate) fn deadline(&self, limit: Limit, now: Instant) -> Option<Instant> {
        if self.is_ready {
            limit.deadline(now - (self.polled - self.since))
        } else {
            Some(now)
        }
    }
}
