//! The deadline of the code that is running now. It is set for the length of each `call` and
//! `poll`, so it follows a future from thread to thread.

use std::{cell::Cell, time::Duration};

use tokio::time::Instant;

use crate::moment::Moment;

thread_local! {
    static AMBIENT: Cell<Ambient> = const { Cell::new(Ambient::NONE) };
}

/// The deadline of the current call, if it has one.
pub fn current() -> Option<Instant> {
    Ambient::get().deadline.instant()
}

/// The time left to the current call, if it has a deadline. Zero once that has passed.
pub fn remaining() -> Option<Duration> {
    current().map(|deadline| deadline.saturating_duration_since(Instant::now()))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ambient {
    pub(crate) deadline: Moment,
    /// Whether a layer further out drops the call at the deadline. A scope only announces it.
    pub(crate) enforced: bool,
}

impl Ambient {
    pub(crate) const NONE: Self = Self {
        deadline: Moment::NEVER,
        enforced: false,
    };

    #[inline]
    pub(crate) fn get() -> Self {
        AMBIENT.get()
    }

    /// The same, unless `deadline` comes sooner.
    #[inline]
    pub(crate) fn tightened(self, deadline: Moment) -> Self {
        Self {
            deadline: deadline.min(self.deadline),
            enforced: self.enforced && self.deadline <= deadline,
        }
    }

    pub(crate) fn enforced(self) -> Self {
        Self {
            enforced: true,
            ..self
        }
    }

    /// Holds until the guard is dropped, which a panic does too.
    #[inline]
    pub(crate) fn enter(self) -> Entered {
        Entered(AMBIENT.replace(self))
    }
}

#[must_use]
pub(crate) struct Entered(Ambient);

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        AMBIENT.set(self.0);
    }
}
