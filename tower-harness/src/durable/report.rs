//! A durable run's report, which comes wholly from the store.

use serde::Deserialize;
use tower_saga::{Report, Step};

use super::budgets::Spent;
use crate::{ReportedCall, RunReport, run::COST_SCALE};

pub(super) fn of(report: &Report) -> RunReport {
    let carried = report.run.carried.as_ref();
    let spent = carried.and_then(|carried| Spent::deserialize(carried).ok());
    let Spent { usage, retries, .. } = spent.unwrap_or_default();
    RunReport {
        run: report.run.run.clone(),
        status: Some(report.run.status),
        stop: usage.stop,
        done: report.done().map(call).collect(),
        in_doubt: report.in_doubt().map(call).collect(),
        undone: report.undone().map(call).collect(),
        undo_failed: report.undo_failed().map(call).collect(),
        steps: usage.steps,
        retries,
        tokens: usage.tokens,
        cost: usage.cost as f64 / COST_SCALE,
    }
}

fn call(step: &Step) -> ReportedCall {
    let record = step.undo_record.as_ref().unwrap_or(&step.record);
    ReportedCall {
        tool: step.name.clone(),
        id: step.request["id"].as_str().map(str::to_owned),
        replayed: false,
        undo_edited: step.undo_edited,
        record: step.status.is_unknown().then(|| record.clone()),
        problem: step.problem.clone(),
    }
}
