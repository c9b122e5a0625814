//! When a run's next turn begins.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// A gateway cannot see the user. After this long without a call, it takes it that they spoke.
const IDLE: Duration = Duration::from_mins(2);
/// A late call of one of these turns does not begin it again.
const NAMES_REMEMBERED: usize = 32;

pub(super) struct Turns {
    /// The name of this turn, if it has one.
    pub(super) current: Option<u64>,
    named: VecDeque<u64>,
    in_flight: u32,
    last_active: Instant,
}

impl Turns {
    pub(super) fn new() -> Self {
        Self {
            current: None,
            named: VecDeque::new(),
            in_flight: 0,
            last_active: Instant::now(),
        }
    }

    /// Whether a client's call, which names this turn or none, begins one.
    pub(super) fn is_begun_by(&self, name: Option<u64>) -> bool {
        match name {
            Some(name) => !self.named.contains(&name),
            None => self.in_flight == 0 && self.last_active.elapsed() >= IDLE,
        }
    }

    pub(super) fn begin(&mut self, name: Option<u64>) {
        (self.current, self.last_active) = (name, Instant::now());
        self.named.extend(name);
        if self.named.len() > NAMES_REMEMBERED {
            self.named.pop_front();
        }
    }

    pub(super) fn begin_call(&mut self) {
        self.in_flight += 1;
    }

    /// Calls that a stopped run refuses are no activity, or a client could keep it stopped for ever.
    pub(super) fn end_call(&mut self, was_admitted: bool) {
        self.in_flight -= 1;
        if was_admitted {
            self.last_active = Instant::now();
        }
    }
}
