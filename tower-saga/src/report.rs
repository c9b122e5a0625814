use std::{fmt, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_classify::{Code, Failure};

use crate::RunRecord;

/// How one go at a run ended.
#[derive(Clone, Debug)]
#[must_use = "the run may have failed"]
pub struct Outcome<T, R = Report> {
    /// What the body returned; or `RUN_STOPPED`, if the run was rolled back or taken over.
    pub result: Result<T, Failure>,
    /// Where that leaves the run.
    pub report: R,
}

/// A run and what became of its steps. `Display` gives it in a line a step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The run.
    pub run: RunRecord,
    /// The steps in the order in which they were sent, without those that certainly failed.
    pub steps: Vec<Step>,
}

/// A step that was sent.
#[derive(Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Its name.
    pub name: String,
    /// What became of it.
    pub status: StepStatus,
    /// The id of its ledger record.
    pub record: String,
    /// The id of its undo's ledger record, if that failed or is unknown.
    pub undo_record: Option<String>,
    /// Why its undo failed, or is unknown.
    pub problem: Option<String>,
    /// Whether a reviewer changed its undo, which may then have reversed only a part.
    pub undo_edited: bool,
    /// The idempotency key that it was sent with.
    pub key: String,
    /// When it was sent, on the store's clock.
    pub began_at: SystemTime,
    #[serde(skip)]
    pub(crate) resent_at: Option<SystemTime>,
    /// The request, as it was stored for the undo.
    #[serde(skip)]
    pub request: Value,
    /// The result, if the step happened and its result was kept.
    #[serde(skip)]
    pub result: Option<Value>,
}

impl Step {
    /// Refuses to count an undo that was claimed at `undone_at`, if the step was resent after that. The
    /// resend may have been the step's first arrival.
    #[doc(hidden)]
    pub fn check_sent_before(&self, undone_at: SystemTime) -> Result<(), Failure> {
        let message =
            "it was sent again after a call that would undo it, so it may or may not stand";
        match self.resent_at.is_some_and(|resent| resent > undone_at) {
            true => Err(Failure::new(Code::Conflict, message)),
            false => Ok(()),
        }
    }
}

/// What became of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// It is in flight.
    Running,
    /// It may have happened.
    InDoubt,
    /// It happened, and stands.
    Done,
    /// It happened, and was reversed.
    Undone,
    /// It stands, because its undo failed.
    UndoFailed,
    /// Its undo may have happened.
    UndoInDoubt,
    /// It reversed an earlier step, before the rollback had to.
    Reversal,
}

impl StepStatus {
    /// The stable name, such as `undo_failed`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::InDoubt => "in_doubt",
            Self::Done => "done",
            Self::Undone => "undone",
            Self::UndoFailed => "undo_failed",
            Self::UndoInDoubt => "undo_in_doubt",
            Self::Reversal => "reversal",
        }
    }

    /// Whether nobody can say yet if the step's effect stands.
    pub const fn is_unknown(self) -> bool {
        matches!(self, Self::Running | Self::InDoubt | Self::UndoInDoubt)
    }
}

impl Report {
    /// The steps that stand. After a rollback, these are the ones that have no undo.
    pub fn done(&self) -> impl Iterator<Item = &Step> {
        self.having(|status| status == StepStatus::Done)
    }

    /// The steps that were reversed.
    pub fn undone(&self) -> impl Iterator<Item = &Step> {
        self.having(|status| status == StepStatus::Undone)
    }

    /// The steps whose undo failed.
    pub fn undo_failed(&self) -> impl Iterator<Item = &Step> {
        self.having(|status| status == StepStatus::UndoFailed)
    }

    /// The steps that may or may not stand.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Step> {
        self.having(StepStatus::is_unknown)
    }

    fn having(&self, wanted: fn(StepStatus) -> bool) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| wanted(step.status))
    }
}

impl fmt::Display for StepStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Run {:?}: {}", self.run.run, self.run.status)?;
        for step in &self.steps {
            write!(f, "\n  {}: {}", step.status, step.name.escape_debug())?;
            if step.status.is_unknown() {
                let record = step.undo_record.as_ref().unwrap_or(&step.record);
                write!(f, " (record {record})")?;
            }
            if step.undo_edited {
                f.write_str(" (a reviewer edited its undo)")?;
            }
            if let Some(problem) = &step.problem {
                write!(f, " ({})", problem.escape_debug())?;
            }
        }
        Ok(())
    }
}

// Requests and results must stay out of logs.
impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step")
            .field("name", &self.name)
            .field("status", &self.status)
            .field("record", &self.record)
            .finish_non_exhaustive()
    }
}
