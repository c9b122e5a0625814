//! Repeat detection: a plain state machine over hashes, with the time passed in.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::Instant;

/// How often one call may run with no progress between.
const RUNS_ALLOWED: u32 = 2;
/// At least this many of the latest calls are remembered, and at most twice as many.
const CALLS_REMEMBERED: usize = 256;

/// What the end of a call told its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Learned {
    Read(u64),
    Written,
    Replayed,
    /// A failure that the same call would meet again.
    Failed(u64),
    /// Nothing was learned, so that asking again is reasonable.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Repeat {
    Warn { runs: u32 },
    Stop,
}

/// An admitted call, to be settled once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CountedCall {
    pub(crate) call: u64,
    epoch: u64,
}

/// Makes a call be forgotten once it has not run for `length`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub(crate) now: Instant,
    pub(crate) length: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    calls: HashMap<u64, CallHistory>,
    /// Rises with each progress. Counts from an earlier epoch are void.
    epoch: u64,
    asked: u64,
}

#[derive(Debug, Default)]
struct CallHistory {
    epoch: u64,
    /// Runs in that epoch, finished or not.
    runs: u32,
    running: u32,
    warned: bool,
    written: bool,
    result: Option<Learned>,
    last_asked: u64,
    last_run: Option<Instant>,
}

impl History {
    pub(crate) fn admit(
        &mut self,
        call: u64,
        polled: bool,
        window: Option<Window>,
    ) -> Result<CountedCall, Repeat> {
        self.asked += 1;
        let (asked, epoch) = (self.asked, self.epoch);
        if self.calls.len() >= 2 * CALLS_REMEMBERED {
            self.calls
                .retain(|_, seen| asked - seen.last_asked <= CALLS_REMEMBERED as u64);
        }
        let seen = self.calls.entry(call).or_default();
        seen.last_asked = asked;
        let lapsed = window
            .zip(seen.last_run)
            .is_some_and(|(window, last)| window.now - last >= window.length);
        seen.written &= !lapsed;
        if lapsed || seen.epoch != epoch {
            (seen.epoch, seen.runs) = (epoch, 0);
        }
        if seen.runs >= RUNS_ALLOWED && !polled {
            // Copies sent in one batch cannot have heeded each other's warnings.
            if seen.warned && seen.running == 0 && window.is_none() {
                return Err(Repeat::Stop);
            }
            seen.warned = true;
            return Err(Repeat::Warn { runs: seen.runs });
        }
        seen.runs = seen.runs.saturating_add(1);
        seen.running += 1;
        seen.warned = false;
        seen.last_run = window.map(|window| window.now);
        Ok(CountedCall { call, epoch })
    }

    /// Records how a call ended, and tells whether that was progress.
    pub(crate) fn settle(&mut self, counted: CountedCall, is_read: bool, learned: Learned) -> bool {
        let Some(seen) = self.calls.get_mut(&counted.call) else {
            return false;
        };
        seen.running = seen.running.saturating_sub(1);
        let result = match learned {
            Learned::Nothing => {
                seen.runs = seen
                    .runs
                    .saturating_sub((seen.epoch == counted.epoch).into());
                return false;
            }
            Learned::Replayed => Learned::Written,
            other => other,
        };
        let changed = seen.result.replace(result).is_some_and(|old| old != result);
        let first_write = learned == Learned::Written && !seen.written;
        seen.written |= result == Learned::Written;
        let progress = first_write || (is_read && changed);
        self.epoch += u64::from(progress);
        if progress || changed {
            (seen.epoch, seen.runs) = (self.epoch, seen.running + 1);
        }
        progress
    }

    /// The user said something, so that even a write made before is new again.
    pub(crate) fn user_input(&mut self) {
        self.epoch += 1;
        for seen in self.calls.values_mut() {
            seen.written = false;
        }
    }
}
