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
    /// An operator found that it did not happen.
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

/// How a call stands to the record under its key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Relation {
    pub(crate) matches: bool,
    pub(crate) same_run: bool,
    pub(crate) reopened: bool,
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
}

pub(crate) fn admit(state: Status, call: Relation) -> Admission {
    match state {
        Status::NotDone => Admission::Run,
        Status::Done if call.reopened => Admission::Run,
        Status::Undone if call.same_run => Admission::Undone,
        Status::Undone => Admission::Run,
        _ if !call.matches => Admission::Conflict,
        Status::Running => Admission::Wait,
        Status::InDoubt => Admission::Recover,
        Status::Done => Admission::Replay,
    }
}

/// What a status check found, short of the effect.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Finding {
    NoCheck,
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
        Finding::NoCheck => Remedy::None,
    }
}

/// Whether a resend would reach the downstream before it forgets a key of this age.
pub(crate) fn key_is_kept(age: Duration, lifetime: Duration) -> bool {
    let time_to_arrive = (lifetime / 10).min(Duration::from_secs(300));
    age < lifetime - time_to_arrive
}
