//! Whether a worker is to try a run again, and when.

use std::time::Duration;

use tower_saga::{
    Report, Step, StepStatus,
    job::{Job, Sequel},
};

use tower_state_store::events;

use super::news::doubts_of;
use crate::{
    Class, Code, Failure, Harness, RunStatus, harness::UNDO, policy::Scope,
    stack::next_step::repeat_ends_doubt,
};

/// What stands between a run and its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    /// Somebody must mend the cause, and then wake the run.
    Lasting,
    /// A doubt that only an operator can end.
    Doubt,
    Approval,
    /// It may be gone after this time.
    Passing(Duration),
}

/// If no worker runs for longer, the event that a run waits for may be gone. So it looks for itself.
const BEFORE_NEWS_IS_LOST: Duration = events::LIFETIME.saturating_sub(Duration::from_hours(24));
const PASSING: Obstacle = Obstacle::Passing(Duration::ZERO);

/// What follows a go that ended with `report`, and why. `failure` is the body's, with its tool.
pub(super) async fn of(
    harness: &Harness,
    job: &Job,
    report: &Report,
    failure: Option<(&Failure, Option<&str>)>,
) -> (Sequel, Option<String>) {
    let can_recover = |tool: &str| repeat_ends_doubt(&harness.policy().for_tool(tool));
    let (obstacle, problem) = match (report.run.status, failure) {
        (RunStatus::Finished | RunStatus::RolledBack, _) => return (Sequel::End, None),
        (RunStatus::RollingBack, _) => {
            let mut obstacles = Vec::new();
            for step in &report.steps {
                let undo = harness.policy().for_tool(&step.name).undo.clone();
                let undo = undo.filter(|_| step.status == StepStatus::UndoInDoubt);
                let mut is_shared = false;
                if step.status.is_unknown() {
                    for tool in undo.iter().chain([&step.name]) {
                        is_shared |= await_other_runs(harness, job, tool).await;
                    }
                }
                let may_pass = is_shared || can_recover(undo.as_ref().unwrap_or(&step.name));
                let problem = || format!("{}: {}", step.status, step.name);
                obstacles.extend(to_rollback(step, may_pass).map(|it| (it, problem())));
            }
            let (obstacle, problem) = obstacles.into_iter().max().unzip();
            (obstacle.unwrap_or(PASSING), problem)
        }
        (RunStatus::Suspended, Some((failure, tool))) => {
            if let Some(tool) = tool.filter(|_| failure.class() == Class::Ambiguous) {
                await_other_runs(harness, job, tool).await;
            }
            let is_stuck =
                |step: &Step| step.status == StepStatus::InDoubt && !can_recover(&step.name);
            let mut own = report.steps.iter().filter(|step| Some(&*step.name) == tool);
            (to_body(failure, own.any(is_stuck)), Some(describe(failure)))
        }
        (_, failure) => (PASSING, failure.map(|(failure, _)| describe(failure))),
    };
    let sequel = match obstacle {
        Obstacle::Lasting => Sequel::Wait(None),
        Obstacle::Doubt => Sequel::Wait(Some(report.run.updated_at + BEFORE_NEWS_IS_LOST)),
        Obstacle::Approval => until_a_request_lapses(harness, report).await,
        Obstacle::Passing(time) => Sequel::Retry(time),
    };
    (sequel, problem)
}

pub(super) fn describe(failure: &Failure) -> String {
    format!("{}: {}", failure.code(), failure.message())
}

fn to_body(failure: &Failure, needs_operator: bool) -> Obstacle {
    match (failure.code(), failure.class()) {
        (Code::ApprovalPending, _) => Obstacle::Approval,
        (Code::InputRequired | Code::ResultUnavailable, _) | (_, Class::Fatal) => Obstacle::Lasting,
        (_, Class::Ambiguous) if needs_operator => Obstacle::Doubt,
        _ => Obstacle::Passing(failure.retry_after().unwrap_or_default()),
    }
}

fn to_rollback(step: &Step, may_pass: bool) -> Option<Obstacle> {
    let code = (step.problem.as_ref()).and_then(|text| Code::from_name(text.split(':').next()?));
    Some(match (step.status, code) {
        (StepStatus::Done | StepStatus::Undone | StepStatus::Reversal, _) => return None,
        (_, Some(Code::ApprovalPending)) => Obstacle::Approval,
        // These may be another run's doing, which no event of this one will tell of.
        (_, Some(Code::Conflict | Code::InProgress)) => PASSING,
        (StepStatus::InDoubt | StepStatus::UndoInDoubt, _) if !may_pass => Obstacle::Doubt,
        (StepStatus::UndoFailed, Some(code)) if code.class() == Class::Fatal => Obstacle::Lasting,
        _ => PASSING,
    })
}

/// A once-ever action is shared, with its undo, so the doubt in its way may be another run's. Says
/// whether `tool` is such a one.
async fn await_other_runs(harness: &Harness, job: &Job, tool: &str) -> bool {
    let rules = harness.policy().for_tool(tool);
    if rules.scope != Scope::Forever {
        return false;
    }
    let undo = rules.undo.as_ref().map(|_| format!("{UNDO}{tool}"));
    let others = rules.reopened_by.iter().chain(&undo).map(String::as_str);
    for tool in others.chain([tool]) {
        // Without it, the run's retries find out later.
        let topic = doubts_of(job.id().caller.as_deref(), tool);
        let _ = job.wait_for(&topic).await;
    }
    true
}

/// Nobody can decide a request that has lapsed, so the run must then ask again.
async fn until_a_request_lapses(harness: &Harness, report: &Report) -> Sequel {
    let (caller, run) = (report.run.caller.as_deref(), &report.run.run);
    let pending = harness.shared.approvals.pending_in_run(caller, run).await;
    match pending.iter().flatten().map(|it| it.expires_at).min() {
        Some(lapses) => Sequel::Wait(Some(lapses + Duration::from_secs(1))),
        None => Sequel::Retry(Duration::ZERO),
    }
}
