//! The wait for a service to get ready, which is part of a call's time.
//!
//! Tower does not tell a service that its caller has stopped waiting. So a wait wakes its task at
//! intervals, and one that goes unpolled counts as abandoned and is not charged to the next call.

use std::{pin::Pin, task::Context, time::Duration};

use crate::{
    alarm::{self, Alarm},
    ambient::Ambient,
    limit::Limit,
    moment::Moment,
};

const PULSE: Duration = Duration::from_millis(100);
const ABANDONED_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Wait {
    since: Moment,
    polled: Moment,
    is_ready: bool,
    alarm: Option<Pin<Box<Alarm>>>,
}

impl Wait {
    pub(crate) fn start() -> Self {
        let now = Moment::now();
        Self {
            since: now,
            polled: now,
            is_ready: false,
            alarm: None,
        }
    }

    /// Notes that the service is not ready, and returns whether to give up on it.
    pub(crate) fn on_pending(&mut self, limit: Limit, cx: &mut Context<'_>) -> bool {
        let now = Moment::now();
        // A test that moves the clock straight to the deadline skips the pulses.
        let due = limit.deadline(self.since);
        let just_due = due <= now && now.since(due) <= ABANDONED_AFTER;
        // A caller whose own time is up may never call, and then this wait is nobody's.
        let ambient = Ambient::get().deadline;
        if ambient <= now || (now.since(self.polled) > ABANDONED_AFTER && !just_due) {
            self.since = now;
        }
        (self.polled, self.is_ready) = (now, false);

        let deadline = limit.deadline(self.since).min(ambient);
        if deadline <= now {
            return true;
        }
        let at = deadline.min(now.plus(PULSE));
        if deadline != Moment::NEVER && !alarm::delegate(at, cx) {
            let alarm = self.alarm.get_or_insert_with(|| Box::pin(Alarm::default()));
            alarm.as_mut().set(at, cx);
        }
        false
    }

    pub(crate) fn on_ready(&mut self) {
        if self.is_ready {
            return;
        }
        let now = Moment::now();
        if now.since(self.polled) > ABANDONED_AFTER {
            self.since = now;
        }
        (self.polled, self.is_ready, self.alarm) = (now, true, None);
    }

    /// The deadline of a call that is made `now`, after this wait.
    #[cold]
    pub(crate) fn deadline(&self, limit: Limit, now: Moment) -> Moment {
        if self.is_ready {
            limit.deadline(self.since.plus(now.since(self.polled)))
        } else {
            now
        }
    }
}
