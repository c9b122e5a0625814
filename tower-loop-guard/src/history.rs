//! Repeat detection: a plain state machine over hashes, with the time passed in.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::Instant;

/// How often one call may run with no progress between.
const RUNS_ALLOWED: u32 = 2;
/// At least this many of the latest calls are remembered, and at most twice as many.
const MEMORY: usize = 256;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Read(u64),
    Written,
    Replayed,
    /// A failure that the same call would meet again.
    Failed(u64),
    /// Nothing was learned, so that asking again is reasonable.
    Transient,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Repeat {
    Warn { runs: u32 },
    Stop,
}

/// An admitted call, to be settled once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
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
    calls: HashMap<u64, Seen>,
    /// Rises with each progress. Counts from an earlier epoch are void.
    epoch: u64,
    asked: u64,
}

#[derive(Debug, Default)]
struct Seen {
    epoch: u64,
    /// Runs in that epoch, finished or not.
    runs: u32,
    running: u32,
    warned: bool,
    written: bool,
    result: Option<Outcome>,
    last_asked: u64,
    last_run: Option<Instant>,
}

impl History {
    pub(crate) fn admit(
        &mut self,
        call: u64,
        polled: bool,
        window: Option<Window>,
    ) -> Result<Pass, Repeat> {
        self.asked += 1;
        let (asked, epoch) = (self.asked, self.epoch);
        if self.calls.len() >= 2 * MEMORY {
            self.calls
                .retain(|_, seen| asked - seen.last_asked <= MEMORY as u64);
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
        Ok(Pass { call, epoch })
    }

    /// Records how a call ended, and tells whether that was progress.
    pub(crate) fn settle(&mut self, pass: Pass, is_read: bool, outcome: Outcome) -> bool {
        let Some(seen) = self.calls.get_mut(&pass.call) else {
            return false;
        };
        seen.running = seen.running.saturating_sub(1);
        let result = match outcome {
            Outcome::Transient => {
                seen.runs = seen.runs.saturating_sub((seen.epoch == pass.epoch).into());
                return false;
            }
            Outcome::Replayed => Outcome::Written,
            other => other,
        };
        let changed = seen.result.replace(result).is_some_and(|old| old != result);
        let first_write = outcome == Outcome::Written && !seen.written;
        seen.written |= result == Outcome::Written;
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
