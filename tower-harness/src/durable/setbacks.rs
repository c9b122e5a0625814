//! The calls that failed and that a durable run has not gone on from, which its next go makes again.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Class, Failure, run::Progress};

/// By step, each one's tool and the time that it took. Only failures that may pass are kept.
#[derive(Default)]
pub(crate) struct Setbacks(Mutex<HashMap<u64, (String, Duration)>>);

impl Setbacks {
    pub(super) fn note(&self, step: u64, tool: &str, began: Instant, failure: &Failure) {
        if failure.class() != Class::Fatal && !failure.awaits_person() {
            let setback = (tool.to_owned(), began.elapsed());
            self.0.lock().insert(step, setback);
        }
    }

    /// The run asks for another call, so the failures so far will be replayed.
    pub(super) fn go_on(&self) {
        self.0.lock().clear();
    }

    /// The tool of the call that `failure` came from.
    pub(super) fn tool_of(&self, failure: &Failure) -> Option<String> {
        let step = failure.step()? as u64;
        self.0.lock().get(&step).map(|(tool, _)| tool.clone())
    }

    /// Gives back their steps and time, or a worker's retries would spend the run during an outage.
    pub(super) fn refund(&self, progress: &Progress) {
        let mut longest = Duration::ZERO;
        for (step, (tool, time)) in self.0.lock().drain() {
            progress.waits.lock().insert(step, tool);
            longest = longest.max(time);
        }
        let left = progress.clock.deadline() - Instant::now();
        progress.clock.set_left(left + longest);
    }
}
