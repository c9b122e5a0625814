//! When a status check is asked about a doubt that has no caller, apart from all I/O.
//!
//! The moments follow from the doubt's age alone. So nothing is stored for each doubt, and any process
//! can take the work over at any time.

use std::time::Duration;

/// The pauses double from a second to this.
const LONGEST_PAUSE_SECS: u64 = 512;

/// How far a doubt has come.
#[derive(Clone, Copy)]
pub(crate) struct Age {
    /// Since it became one.
    pub(crate) open: Duration,
    /// Since "not applied" began to count, if it has. The pauses start again from there.
    pub(crate) settled: Option<Duration>,
}

impl Age {
    /// Whether a moment to ask lies between `from` ago and `until` ago.
    pub(crate) fn is_due(self, from: Duration, until: Duration) -> bool {
        self.moments(until) > self.moments(from)
    }

    /// Counts the moments up to `ago`: those since it settled, and otherwise those before.
    fn moments(self, ago: Duration) -> (Option<u64>, u64) {
        match self.settled.and_then(|settled| settled.checked_sub(ago)) {
            Some(settled) => (Some(doublings(settled)), 0),
            None => (None, doublings(self.open.saturating_sub(ago))),
        }
    }
}

fn doublings(age: Duration) -> u64 {
    let seconds = age.as_secs();
    let doubled = seconds.min(LONGEST_PAUSE_SECS).checked_ilog2();
    doubled.map_or(0, |log| u64::from(log) + 1) + seconds / LONGEST_PAUSE_SECS
}
