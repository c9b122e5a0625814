//! A resumed run takes the same way again, and waiting for a person costs it nothing.

use std::time::Duration;

use tower_harness::{Code, RunStatus};

use super::{Evidence, Verdict};
use crate::{
    history::{Answer, Call, Go, Saga},
    setup::MAX_CALLS,
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    for saga in evidence.sagas() {
        let calls: Vec<_> = evidence
            .calls()
            .filter(|call| call.action.owner == saga.owner)
            .collect();
        steps_keep_their_outcomes(saga, &calls, verdict);
        waiting_is_free(evidence, &calls, verdict);
        let is_reversed = |go: &&Go| {
            let status = go.report.as_ref().map(|report| report.status);
            matches!(status, Some(RunStatus::RollingBack | RunStatus::RolledBack))
        };
        if let Some(first) = saga.goes.iter().find(is_reversed) {
            let mut earlier = saga.goes.iter().filter(|go| go.began < first.ended);
            let stepped = first.ended.calendar_stepped_since(saga.goes[0].began);
            if !stepped && !earlier.any(|go| may_cause_rollback(evidence, saga, go, &calls)) {
                let details = format!("nothing called for the rollback of {}", saga.owner);
                verdict.flag("resume/needless-rollback", details);
            }
        }
    }
}

fn steps_keep_their_outcomes(saga: &Saga, calls: &[&Call], verdict: &mut Verdict) {
    let successes = || {
        calls
            .iter()
            .filter_map(|call| Some((call, call.answer.success()?.ticket)))
    };
    for (call, ticket) in successes() {
        let mut earlier =
            successes().filter(|(it, _)| it.step == call.step && it.ended < call.began);
        if let Some((first, _)) = earlier.find(|(_, first)| *first != ticket) {
            let details = format!(
                "calls {} and {} are one step, with two results",
                first.id, call.id
            );
            verdict.flag("resume/step-done-again", details);
        }
    }
    for &(first, second) in &saga.alternatives {
        let done = |step| successes().find(|(call, _)| call.step == Some(step));
        if let Some(((first, _), (second, _))) = done(first).zip(done(second)) {
            let details = format!(
                "call {} succeeded beside its alternative, call {}",
                first.id, second.id
            );
            verdict.flag("resume/takes-both-ways", details);
        }
    }
}

/// A budget cannot have been spent by calls that only waited for a person.
fn waiting_is_free(evidence: Evidence<'_>, calls: &[&Call], verdict: &mut Verdict) {
    let is_stop = |call: &&&Call| {
        matches!(
            call.answer.code(),
            Some(Code::BudgetExceeded | Code::LoopDetected)
        )
    };
    let Some(stopped) = calls.iter().find(is_stop) else {
        return;
    };
    let before = calls
        .iter()
        .filter(|call| call.began < stopped.ended && call.id != stopped.id);
    let working: Vec<_> = before
        .filter(|call| call.answer.code() != Some(Code::ApprovalPending))
        .collect();
    let is_quick = |call: &&&Call| {
        call.answer.success().is_some()
            && call.ended.at_most_since(call.began) < Duration::from_secs(30)
    };
    let had_faults = evidence
        .store_faults(Default::default(), stopped.ended)
        .next()
        .is_some();
    if working.len() < MAX_CALLS
        && working.iter().all(is_quick)
        && !had_faults
        && !evidence.may_be_over_cap(stopped)
    {
        let details = format!(
            "call {} was stopped, though the run had done little",
            stopped.id
        );
        verdict.flag("resume/budget-spent-on-nothing", details);
    }
}

fn may_cause_rollback(evidence: Evidence<'_>, saga: &Saga, go: &Go, calls: &[&Call]) -> bool {
    if go.is_rollback || !saga.compensates {
        return go.is_rollback;
    }
    let faults: Vec<_> = evidence.store_faults(go.began, go.ended).collect();
    match go.body {
        Some(Err(code)) if code != Code::ApprovalPending => true,
        // One failed write changes no outcome, but more, or a stall, may cost the run its lease.
        _ if faults.len() > 1 || faults.contains(&false) => true,
        _ if go.report.is_some() => false,
        Some(_) if go.failed => false,
        None if go.crashed && faults.is_empty() => !only_waited(evidence, go, calls),
        _ => true,
    }
}

/// Whether all that the go was doing when it ended was to wait for a person.
fn only_waited(evidence: Evidence<'_>, go: &Go, calls: &[&Call]) -> bool {
    let own: Vec<_> = calls
        .iter()
        .filter(|call| (go.began..go.ended).contains(&call.began))
        .collect();
    let is_long_ago = |at| go.ended.at_least_since(at) >= Duration::from_secs(1);
    let waits = |call: &Call| {
        evidence.history.questions.iter().any(|question| {
            (question.action.tool, &question.action.owner) == (call.action.tool, &call.action.owner)
                && question.action.arguments == call.action.arguments
                && is_long_ago(question.seen.max(call.began))
                && question
                    .decision
                    .is_none_or(|decision| decision.began > go.ended)
        })
    };
    own.iter().any(|call| matches!(call.answer, Answer::None))
        && own.iter().all(|call| match call.answer {
            Answer::None => waits(call),
            _ => call.answer.success().is_some() && is_long_ago(call.ended),
        })
}
