//! Holds a story against the guarantees.
//!
//! It shares no code with the harness, and never looks at a record. Where the history leaves the
//! order of two claims open, or the manual allows two answers, it accepts both.

mod caps;
mod dropped;
mod evidence;
mod progress;
mod repeats;
mod reports;
mod resume;
mod turns;
mod twice;
mod unasked;
mod unattended;
mod undo;

use self::evidence::Evidence;
use crate::{history::History, setup::Setup};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Violation {
    /// The promise that was broken and how, such as `twice/alike`.
    pub(crate) kind: &'static str,
    pub(crate) details: String,
}

#[derive(Default)]
struct Verdict(Vec<Violation>);

impl Verdict {
    fn flag(&mut self, kind: &'static str, details: String) {
        self.0.push(Violation { kind, details });
    }
}

pub(crate) fn judge(setup: &Setup, history: &History) -> Vec<Violation> {
    let (evidence, mut verdict) = (Evidence { setup, history }, Verdict::default());
    for (kind, details) in &history.mishaps {
        verdict.flag(kind, details.clone());
    }
    for check in [
        twice::check,
        dropped::check,
        repeats::check,
        unasked::check,
        undo::check,
        resume::check,
        reports::check,
        progress::check,
        turns::check,
        unattended::check,
        caps::check,
    ] {
        check(evidence, &mut verdict);
    }
    verdict.0
}
