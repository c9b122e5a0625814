//! The ledger's decisions, apart from all I/O.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use tower_classify::Class;

/// What became of an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Its owner is alive and waiting for the answer.
    Running,
    /// It may have happened.
    InDoubt,
    /// It happened.
    Done,
    /// It did not happen.
    NotDone,
    /// It happened, and was reversed.
    Undone,
}

impl Status {
    /// The stable name, such as `in_doubt`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::InDoubt => "in_doubt",
            Self::Done => "done",
            Self::NotDone => "not_done",
            Self::Undone => "undone",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Status {
    /// The state after an attempt failed. `doubted` is whether an earlier one, under the same
    /// downstream key, is still unaccounted for.
    pub(crate) fn after_failure(class: Class, doubted: bool) -> Self {
        if doubted || class == Class::Ambiguous {
            Self::InDoubt
        } else {
            Self::NotDone
        }
    }

    /// The state `age` after it was written, and for how long that has been the state. An owner
    /// that has let its lease lapse may have been sending until then.
    pub(crate) fn aged(self, age: Duration, lease: Duration) -> (Self, Duration) {
        match (self, age.checked_sub(lease)) {
            (Self::Running, Some(lapsed)) => (Self::InDoubt, lapsed),
            _ => (self, age),
        }
    }
}

/// What later calls have done to an action, from the least to the most that can be said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reopening {
    None,
    /// A success named a subject that is alike but not the same, or more of it than the action did.
    Alike,
    /// A success was resent after it, and may have had its effect before or after.
    Unordered,
    InDoubt,
    Running,
    Done,
}

/// How a call stands to the record under its key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Relation {
    pub(crate) matches: bool,
    pub(crate) same_run: bool,
    pub(crate) reopening: Reopening,
    pub(crate) undoing: bool,
}

/// What a call does about the record under its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Run,
    Wait,
    Replay,
    Recover,
    Conflict,
    Undone,
    /// It was done, and nobody can say yet whether it still stands.
    InQuestion,
    /// Its caller never had the answer, which cannot stand for this call's.
    Unread,
}

pub(crate) fn admit(state: Status, call: Relation) -> Admission {
    match (state, call.reopening) {
        (Status::NotDone, _) | (Status::Done, Reopening::Done) => Admission::Run,
        (Status::Undone, _) if call.same_run => Admission::Undone,
        (Status::Undone, _) => Admission::Run,
        (Status::Done, Reopening::Running) => Admission::Wait,
        (Status::Done, Reopening::InDoubt | Reopening::Alike | Reopening::Unordered) => {
            Admission::InQuestion
        }
        (Status::Done, _) if call.undoing => Admission::InQuestion,
        _ if !call.matches => Admission::Conflict,
        (Status::Running, _) => Admission::Wait,
        (Status::InDoubt, _) => Admission::Recover,
        (Status::Done, _) => Admission::Replay,
    }
}

/// What a status check found, short of the effect.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Finding {
    NoCheck,
    /// It found an effect, but another action would explain that.
    Inconclusive,
    Unknown,
    /// With how much of the settling time was left when the check began.
    NotApplied(Duration),
}

/// The next move against a doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// It certainly did not happen.
    RunAfresh,
    Resend,
    CheckAfter(Duration),
    CheckAgain,
    None,
}

pub(crate) fn remedy(finding: Finding, key_is_kept: bool) -> Remedy {
    match finding {
        Finding::NotApplied(Duration::ZERO) => Remedy::RunAfresh,
        _ if key_is_kept => Remedy::Resend,
        Finding::NotApplied(settling) => Remedy::CheckAfter(settling),
        Finding::Unknown => Remedy::CheckAgain,
        Finding::NoCheck | Finding::Inconclusive => Remedy::None,
    }
}

/// Whether a resend would reach the downstream before it forgets a key of this age.
pub(crate) fn key_is_kept(age: Duration, lifetime: Duration) -> bool {
    let time_to_arrive = (lifetime / 10).min(Duration::from_secs(300));
    age < lifetime - time_to_arrive
}
