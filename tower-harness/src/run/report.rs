use std::fmt;

use serde::Serialize;
use tower_loop_guard::Stop;

use crate::{Failure, RunStatus};

/// How a run ended. `Display` gives it in a few lines for a person.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// The run's id.
    pub run: String,
    /// Where the run stands, if it is [durable](crate::Workflow).
    pub status: Option<RunStatus>,
    /// Why the harness stopped the run. `None` if the run came to its own end.
    pub stop: Option<Stop>,
    /// The calls that changed something, in the order in which they were made.
    pub done: Vec<ReportedCall>,
    /// The actions that may or may not have happened.
    pub in_doubt: Vec<ReportedCall>,
    /// The calls that a rollback reversed.
    pub undone: Vec<ReportedCall>,
    /// The calls that stand because their undo failed.
    pub undo_failed: Vec<ReportedCall>,
    /// The tool calls that were asked for.
    pub steps: u32,
    /// The attempts after a call's first.
    pub retries: u32,
    /// The tokens that were charged.
    pub tokens: u64,
    /// The cost that was charged.
    pub cost: f64,
}

/// A call in a [`RunReport`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ReportedCall {
    /// The name of the tool.
    pub tool: String,
    /// The model's id for the call.
    pub id: Option<String>,
    /// Whether it got the result of an earlier call.
    pub replayed: bool,
    /// Whether a reviewer changed its undo, which may then have reversed only a part.
    pub undo_edited: bool,
    /// If the call ended in doubt, the id of its ledger record, by which an operator settles it.
    pub record: Option<String>,
    /// Why its undo failed, or is in doubt. The `record` is then the undo's.
    pub problem: Option<String>,
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            run,
            steps,
            retries,
            tokens,
            ..
        } = self;
        match self.stop {
            Some(stop) => write!(
                f,
                "Run {run:?} ended because {}",
                Failure::from(stop).message()
            )?,
            None => write!(f, "Run {run:?} {}", standing(self.status))?,
        }
        if self.stop.is_some() && self.status.is_some() {
            write!(f, ", and {}", standing(self.status))?;
        }
        write!(
            f,
            " (steps: {steps}, retries: {retries}, tokens: {tokens})."
        )?;
        for (heading, calls) in [
            ("done", &self.done),
            ("undone", &self.undone),
            ("UNDO FAILED", &self.undo_failed),
            ("IN DOUBT", &self.in_doubt),
        ] {
            for call in calls {
                write!(f, "\n  {heading}: {}", call.tool.escape_debug())?;
                if call.replayed {
                    f.write_str(" (a replay)")?;
                }
                if call.undo_edited {
                    f.write_str(" (a reviewer edited its undo)")?;
                }
                if let Some(record) = &call.record {
                    write!(f, " (record {record})")?;
                }
                if let Some(problem) = &call.problem {
                    write!(f, " (its undo: {})", problem.escape_debug())?;
                }
            }
        }
        Ok(())
    }
}

fn standing(status: Option<RunStatus>) -> &'static str {
    match status {
        None | Some(RunStatus::Finished) => "finished",
        Some(RunStatus::RolledBack) => "was rolled back",
        Some(RunStatus::RollingBack) => "is not wholly rolled back",
        Some(RunStatus::Running) => "is under way elsewhere",
        Some(_) => "awaits a resume",
    }
}
