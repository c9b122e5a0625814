//! Repeat detection: a plain state machine over hashes, with the time passed in.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::time::Instant;

/// How often one call may run with no progress between.
const RUNS_ALLOWED: u32 = 2;
/// At least this many of the latest calls are remembered, and at most twice as many.
const CALLS_REMEMBERED: usize = 256;

/// How a call's repeats are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It is harmless, so it is always sent, and refused if its result has not changed.
    Read,
    /// It goes by its result too. But what has had its effect cannot be refused, so the repeat that
    /// shows no change is answered, and the next is refused unsent.
    RepeatableWrite,
    /// A repeat is refused unsent, whatever its results held.
    Write,
}

/// What the end of a call told its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Learned {
    Read(u64),
    Written(u64),
    Replayed(u64),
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
    /// For a read that has repeated too often, what it gets if its result has not changed.
    pub(crate) if_unchanged: Option<Repeat>,
}

/// What the end of a call means for its run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Settled {
    Progress,
    NoProgress,
    Refused(Repeat),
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
        kind: Kind,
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
        let if_unchanged = seen.repeat(kind, window.is_none()).filter(|_| !polled);
        match if_unchanged {
            Some(repeat) if kind != Kind::Read => {
                seen.warned = true;
                return Err(repeat);
            }
            Some(_) => {}
            None => (seen.warned, seen.last_run) = (false, window.map(|window| window.now)),
        }
        seen.runs = seen.runs.saturating_add(1);
        seen.running += 1;
        Ok(CountedCall {
            call,
            epoch,
            if_unchanged,
        })
    }

    /// Records how a call ended.
    pub(crate) fn settle(&mut self, counted: CountedCall, kind: Kind, learned: Learned) -> Settled {
        let Some(seen) = self.calls.get_mut(&counted.call) else {
            return Settled::NoProgress;
        };
        seen.running = seen.running.saturating_sub(1);
        let result = match learned {
            Learned::Nothing => {
                seen.runs = seen
                    .runs
                    .saturating_sub((seen.epoch == counted.epoch).into());
                return Settled::NoProgress;
            }
            Learned::Replayed(content) => Learned::Written(content),
            other => other,
        };
        let earlier = seen.result.replace(result);
        if let Some(repeat) = counted.if_unchanged
            && earlier == Some(result)
            && counted.epoch == self.epoch
        {
            seen.warned = true;
            return Settled::Refused(repeat);
        }
        let changed = earlier.is_some_and(|old| old != result);
        let first_write = matches!(learned, Learned::Written(_)) && !seen.written;
        seen.written |= matches!(result, Learned::Written(_));
        let progress = first_write || (kind != Kind::Write && changed);
        self.epoch += u64::from(progress);
        if progress || changed {
            (seen.epoch, seen.runs) = (self.epoch, seen.running + 1);
        }
        match progress {
            true => Settled::Progress,
            false => Settled::NoProgress,
        }
    }

    /// After this, even a write that was made before is new again.
    pub(crate) fn forget_repeats(&mut self) {
        self.epoch += 1;
        for seen in self.calls.values_mut() {
            seen.written = false;
        }
    }
}

impl CallHistory {
    /// What one more run would earn, if it is one too many.
    fn repeat(&self, kind: Kind, in_run: bool) -> Option<Repeat> {
        let is_too_many = match kind {
            // The result of one that is still running may yet differ.
            Kind::RepeatableWrite => self.runs.saturating_sub(self.running) > RUNS_ALLOWED,
            Kind::Read | Kind::Write => self.runs >= RUNS_ALLOWED,
        };
        // Copies sent in one batch cannot have heeded each other's warnings.
        is_too_many.then_some(match self.warned && self.running == 0 && in_run {
            true => Repeat::Stop,
            false => Repeat::Warn { runs: self.runs },
        })
    }
}
