//! The wait for a service to get ready, which is part of a call's time.
//!
//! Tower does not tell a service that its caller has stopped waiting. So a wait wakes its task at
//! intervals. If a wake-up goes unanswered, the wait was abandoned and is not charged to the next call.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Wake, Waker},
    time::Duration,
};

use crate::{alarm::Alarm, ambient::Ambient, limit::Limit, moment::Moment};

const PULSE: Duration = Duration::from_millis(100);
const ABANDONED_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct ReadinessWait {
    since: Moment,
    polled: Moment,
    is_ready: bool,
    pulse: Option<(Pin<Box<Alarm>>, Arc<TimedWaker>)>,
}

/// A waker that notes when it was woken. That is long after it was due if the runtime stalled.
#[derive(Debug)]
struct TimedWaker {
    task: Waker,
    woken: OnceLock<Moment>,
}

impl Wake for TimedWaker {
    fn wake(self: Arc<Self>) {
        self.woken.get_or_init(Moment::now);
        self.task.wake_by_ref();
    }
}

impl ReadinessWait {
    pub(crate) fn start() -> Self {
        let now = Moment::now();
        Self {
            since: now,
            polled: now,
            is_ready: false,
            pulse: None,
        }
    }

    /// Notes that the service is not ready, and returns whether to give up on it.
    pub(crate) fn on_pending(&mut self, limit: Limit, cx: &mut Context<'_>) -> bool {
        let now = Moment::now();
        let silent_since = match self.pulse.take() {
            Some((_, pulse)) => pulse.woken.get().copied().unwrap_or(now),
            None => self.polled,
        };
        // A test that polls by hand may let wake-ups pass, and come back at the deadline.
        let due = limit.deadline(self.since);
        let just_due = due <= now && now.since(due) <= ABANDONED_AFTER;
        // A caller whose own time is up may never call, and then this wait is nobody's.
        let ambient = Ambient::get().deadline;
        if ambient <= now || (now.since(silent_since) > ABANDONED_AFTER && !just_due) {
            self.since = now;
        }
        (self.polled, self.is_ready) = (now, false);

        let deadline = limit.deadline(self.since).min(ambient);
        if deadline <= now {
            return true;
        }
        if deadline != Moment::NEVER {
            let pulse = Arc::new(TimedWaker {
                task: cx.waker().clone(),
                woken: OnceLock::new(),
            });
            let (waker, mut alarm) = (Waker::from(pulse.clone()), Box::pin(Alarm::default()));
            let at = deadline.min(now.plus(PULSE));
            alarm.as_mut().set(at, &mut Context::from_waker(&waker));
            self.pulse = Some((alarm, pulse));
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
        (self.polled, self.is_ready, self.pulse) = (now, true, None);
    }

    /// The deadline of a call that is made `now`, after this wait.
    pub(crate) fn deadline(&self, limit: Limit, now: Moment) -> Moment {
        if self.is_ready {
            limit.deadline(self.since.plus(now.since(self.polled)))
        } else {
            now
        }
    }
}
