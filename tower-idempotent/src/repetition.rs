//! Actions that are meant to repeat, such as a click or a commit, apart from all I/O.
//!
//! Doing one again is ordinary, so its record only answers a call that cannot have seen how it ended:
//! one that overlaps it, or that follows an answer which was lost or never read.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    body::Digest,
    transition::{Admission, Status},
};

/// What the record of such an action keeps of its call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Repeatable {
    /// For how long an answer that was lost or unread holds a repeat back.
    pub(crate) window_ms: u64,
    /// All the arguments that the caller gave, the free text too.
    pub(crate) words: Digest,
    /// The turn of the conversation, if the caller names them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) turn: Option<u64>,
}

impl Repeatable {
    /// What is left of the window, after a record has been quiet for so long.
    pub(crate) fn time_left(&self, quiet: Duration) -> Duration {
        Duration::from_millis(self.window_ms).saturating_sub(quiet)
    }
}

/// One call of such an action, and what it has seen of the others.
#[derive(Clone)]
pub(crate) struct Witness {
    has_left: Arc<dyn Fn() -> bool + Send + Sync>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    has_looked: bool,
    /// The attempts that were over before the call's first look.
    earlier: Vec<u64>,
    had_twin: bool,
}

/// The last attempt, as a call finds it.
#[derive(Clone, Copy)]
pub(crate) struct Last {
    pub(crate) attempt: u64,
    pub(crate) state: Status,
    /// Whether all but the free text is the same.
    pub(crate) matches: bool,
    /// Whether the free text is too, and its result could stand for this call's.
    pub(crate) same_words: bool,
    /// Whether nobody has had its answer, and that still holds a repeat back.
    pub(crate) holds_back: bool,
}

impl Witness {
    pub(crate) fn new(has_left: Arc<dyn Fn() -> bool + Send + Sync>) -> Self {
        let seen = Arc::default();
        Self { has_left, seen }
    }

    /// Whether the call's own answer would reach nobody.
    pub(crate) fn has_left(&self) -> bool {
        (self.has_left)()
    }

    /// Says that any attempt which has not been seen yet overlaps the call.
    pub(crate) fn has_looked(&self) {
        self.seen.lock().has_looked = true;
    }

    pub(crate) fn admit(&self, last: Last) -> Admission {
        let mut seen = self.seen.lock();
        if !seen.has_looked && last.state == Status::Done && !last.holds_back {
            seen.earlier.push(last.attempt);
        }
        let is_earlier = seen.earlier.contains(&last.attempt);
        let is_twin = last.same_words && !is_earlier;
        match last.state {
            Status::Running => {
                seen.had_twin |= is_twin;
                Admission::Wait
            }
            Status::InDoubt if last.holds_back && last.matches => Admission::Recover,
            Status::InDoubt if last.holds_back => Admission::Conflict,
            Status::Done if is_twin => Admission::Replay,
            Status::Done if last.holds_back => Admission::Unread,
            // A third call has taken the record, and with it what became of the twin.
            Status::Done if seen.had_twin && !is_earlier => Admission::InQuestion,
            _ => Admission::Run,
        }
    }
}
