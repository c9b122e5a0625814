//! All that happened, as the people and the downstream saw it. The oracle reads nothing else.

use std::{fmt, ops::Range, time::Duration};

use serde_json::Value;
use tower_harness::{Code, RunStatus};

use crate::setup::{Arguments, Tool};

/// A moment. No two events share a tick, so moments compare by their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct At {
    pub(crate) tick: usize,
    pub(crate) time: Duration,
    /// How far the calendar has been stepped forward in all, and how far back.
    pub(crate) ahead: Duration,
    pub(crate) behind: Duration,
}

impl At {
    pub(crate) const NEVER: Self = Self {
        tick: usize::MAX,
        time: Duration::MAX,
        ahead: Duration::ZERO,
        behind: Duration::ZERO,
    };

    /// The most time that any clock can have counted since `earlier`.
    pub(crate) fn at_most_since(self, earlier: Self) -> Duration {
        (self.time + self.ahead).saturating_sub(earlier.time + earlier.ahead)
    }

    /// The least time that any clock can have counted since `earlier`.
    pub(crate) fn at_least_since(self, earlier: Self) -> Duration {
        let stepped_back = self.behind.saturating_sub(earlier.behind);
        self.time.saturating_sub(earlier.time + stepped_back)
    }

    pub(crate) fn calendar_stepped_since(self, earlier: Self) -> bool {
        (self.ahead, self.behind) != (earlier.ahead, earlier.behind)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owner {
    pub(crate) caller: Option<String>,
    pub(crate) run: Option<String>,
}

impl Owner {
    pub(crate) fn new(caller: Option<&str>, run: Option<&str>) -> Self {
        Self {
            caller: caller.map(str::to_owned),
            run: run.map(str::to_owned),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(caller) = &self.caller {
            write!(f, "{caller}/")?;
        }
        f.write_str(self.run.as_deref().unwrap_or("no run"))
    }
}

/// What is asked for, and by whom.
#[derive(Clone, Debug)]
pub(crate) struct Action {
    pub(crate) tool: Tool,
    pub(crate) arguments: Arguments,
    pub(crate) owner: Owner,
}

/// A call to the harness. Its id is its place in [`History::calls`].
pub(crate) struct Call {
    pub(crate) id: usize,
    pub(crate) action: Action,
    /// Whether it only asks the status tool about the action.
    pub(crate) asks_status: bool,
    /// Whether the user spoke just before it.
    pub(crate) begins_turn: bool,
    /// Which step of its saga it is.
    pub(crate) step: Option<usize>,
    pub(crate) version: usize,
    pub(crate) deadline: Option<Duration>,
    pub(crate) began: At,
    pub(crate) ended: At,
    pub(crate) answer: Answer,
}

#[derive(Clone, Debug)]
pub(crate) enum Answer {
    /// The caller left or crashed.
    None,
    Success(Success),
    Status(String),
    Failure {
        code: Code,
        is_definite: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Success {
    /// The request that the result names.
    pub(crate) ticket: Option<usize>,
    pub(crate) replayed: bool,
    pub(crate) degraded: bool,
    pub(crate) edited: Option<Arguments>,
}

impl Answer {
    pub(crate) fn success(&self) -> Option<&Success> {
        match self {
            Self::Success(success) => Some(success),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<Code> {
        match self {
            Self::Failure { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn is_definite_failure(&self) -> bool {
        matches!(
            self,
            Self::Failure {
                is_definite: true,
                ..
            }
        )
    }
}

/// A request that left a process. Its id is its place in [`History::requests`], and its ticket.
pub(crate) struct Request {
    pub(crate) id: usize,
    pub(crate) action: Action,
    /// The call that sent it. A rollback's requests have none.
    pub(crate) call: Option<usize>,
    pub(crate) key: Option<String>,
    /// Its arguments as JSON, less the key and the free text.
    pub(crate) spelling: Value,
    pub(crate) to_fallback: bool,
    pub(crate) version: usize,
    pub(crate) sent: At,
    pub(crate) effect: Option<At>,
    pub(crate) is_on_its_way: bool,
    /// Whether its sender got a result, or a refusal that says that nothing happened.
    pub(crate) is_answered: bool,
    /// Whether its sender got an error that the tool itself reported.
    pub(crate) is_own_error: bool,
}

/// A request for approval, as a reviewer first saw it.
pub(crate) struct Question {
    pub(crate) id: String,
    pub(crate) action: Action,
    pub(crate) seen: At,
    pub(crate) decision: Option<Decision>,
}

#[derive(Clone, Copy)]
pub(crate) struct Decision {
    /// `None` for a denial.
    pub(crate) approved: Option<Arguments>,
    /// It took hold between these two.
    pub(crate) began: At,
    pub(crate) ended: At,
}

impl Question {
    pub(crate) fn approved(&self) -> Option<Arguments> {
        self.decision?.approved
    }

    pub(crate) fn denial(&self) -> Option<Decision> {
        self.decision.filter(|it| it.approved.is_none())
    }
}

pub(crate) struct Settlement {
    pub(crate) action: Action,
    pub(crate) lacks_result: bool,
}

/// An operator's resend of a doubt.
pub(crate) struct Resend {
    pub(crate) key: String,
    pub(crate) began: At,
    pub(crate) ended: At,
    pub(crate) succeeded: bool,
}

pub(crate) struct Saga {
    pub(crate) owner: Owner,
    pub(crate) compensates: bool,
    /// Pairs of steps: a first choice, and what the body does if that is rejected.
    pub(crate) alternatives: Vec<(usize, usize)>,
    pub(crate) goes: Vec<Go>,
}

/// One call of `run` or `roll_back`.
pub(crate) struct Go {
    pub(crate) is_rollback: bool,
    pub(crate) began: At,
    pub(crate) ended: At,
    pub(crate) crashed: bool,
    /// What the body returned, if it came to its end.
    pub(crate) body: Option<Result<(), Code>>,
    pub(crate) failed: bool,
    pub(crate) report: Option<Report>,
}

/// A saga's report. Each step is given by the call that it names.
#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) status: RunStatus,
    pub(crate) done: Vec<usize>,
    pub(crate) undone: Vec<usize>,
    pub(crate) undo_failed: Vec<usize>,
    pub(crate) in_doubt: Vec<usize>,
}

/// The model's last tries at an action, made after the faults had stopped.
pub(crate) struct LastTry {
    pub(crate) call: usize,
    /// The call that was still in doubt when the operator had to be fetched.
    pub(crate) before_operator: Option<usize>,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) calls: Vec<Call>,
    pub(crate) requests: Vec<Request>,
    pub(crate) questions: Vec<Question>,
    pub(crate) settlements: Vec<Settlement>,
    pub(crate) resends: Vec<Resend>,
    pub(crate) sagas: Vec<Saga>,
    /// When some process was frozen.
    pub(crate) freezes: Vec<Range<Duration>>,
    /// Whether the background work had its turn at every doubt before the listing.
    pub(crate) background_has_finished: bool,
    pub(crate) last_tries: Vec<LastTry>,
    /// Each fault of the store, and whether it was a plain failure and no delay.
    pub(crate) store_faults: Vec<(At, bool)>,
    /// What the ledger listed as in doubt once the faults had stopped, and when.
    pub(crate) listing: Option<(At, Vec<Action>)>,
    /// Whether the downstream's books could not tell an operator what became of some record.
    pub(crate) operator_was_unsure: bool,
    /// Violations that need no oracle, such as a panic: each one's kind and its details.
    pub(crate) mishaps: Vec<(&'static str, String)>,
}
