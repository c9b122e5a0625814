//! It ends: once the faults stop, all work that can finish does. Refusing everything is no pass.

use tower_harness::{Code, RunStatus};

use super::{Evidence, Verdict};
use crate::{
    history::{Action, Call, Saga},
    setup::{Check, Feature, Tool},
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    for call in evidence.calls() {
        if let Some(kind) = needless_refusal(evidence, call) {
            verdict.flag(kind, format!("call {}", call.id));
        }
    }
    if evidence.history.operator_was_unsure {
        return;
    }
    let calls = &evidence.history.calls;
    for last in &evidence.history.last_tries {
        use Code::*;
        // The checks above and those of reports say whether each of these was called for.
        let ends = [
            Denied,
            Conflict,
            ResultUnavailable,
            BudgetExceeded,
            InvalidArguments,
        ];
        let call = &calls[last.call];
        // A tool whose old records cannot be honoured is withheld.
        let is_end = |code: &Code| ends.contains(code) || *code == UnknownTool && call.version > 0;
        if let Some(code) = call.answer.code().filter(|code| !is_end(code)) {
            verdict.flag(
                "stuck/action",
                format!("call {} still gets {code}", last.call),
            );
        } else if let Some(id) = last
            .before_operator
            .filter(|id| can_be_found_out(evidence, &calls[*id]))
        {
            let details =
                format!("a key or a status check could have ended the doubt of call {id}");
            verdict.flag("stuck/needed-a-person", details);
        }
    }
    for saga in evidence.sagas().filter(|saga| is_stuck(evidence, saga)) {
        verdict.flag("stuck/saga", format!("{} does not end", saga.owner));
    }
}

fn needless_refusal(evidence: Evidence<'_>, call: &Call) -> Option<&'static str> {
    let setup = evidence.setup;
    match call.answer.code()? {
        Code::Conflict if !may_conflict(evidence, call) => Some("stuck/needless-conflict"),
        Code::InvalidArguments if !setup.has(Feature::HugeNumbers) => {
            Some("stuck/valid-arguments-refused")
        }
        Code::ApprovalPending if is_approved(evidence, call) => Some("stuck/approval-ignored"),
        _ => None,
    }
}

fn may_conflict(evidence: Evidence<'_>, call: &Call) -> bool {
    let (setup, action) = (evidence.setup, &call.action);
    let others = || {
        evidence
            .calls()
            .filter(|it| it.id != call.id && it.began < call.ended)
    };
    let differs = others().any(|other| {
        let (a, b) = (&other.action.arguments, &action.arguments);
        let has_its_identity = setup.same_values(a, b)
            || setup.same_item(a, b)
                && setup
                    .history_of(action.tool, call.version)
                    .any(|it| !it.whole_identity);
        (other.action.tool, &other.action.owner.caller) == (action.tool, &action.owner.caller)
            && (other.action.owner == action.owner
                || evidence.ever_forever(action.tool, call.version))
            && has_its_identity
            && !a.is_same(b)
    });
    let under_old_policy =
        others().any(|it| it.version < call.version && evidence.may_lead_to(&it.action, action));
    let meets_undo = evidence.was_overtaken(call)
        || !evidence.history.sagas.is_empty() && evidence.ever_forever(action.tool, call.version);
    let is_unclear = |it: &Call| {
        it.answer.success().is_none() && !it.answer.is_definite_failure() || it.ended > call.began
    };
    let reopeners = &setup.rules(action.tool).reopened_by;
    let reopening_is_unclear = others()
        .filter(|by| reopeners.contains(&by.action.tool))
        .any(|by| {
            let overlaps = |it: &Call| it.began < by.ended && by.began < it.ended;
            let mut own = others().filter(|it| it.action.tool == action.tool);
            is_unclear(by)
                || by.action.arguments.form != action.arguments.form
                || own.any(|it| is_unclear(it) || overlaps(it))
        });
    // A click in other words is told once of an answer that was never read.
    // So it is if the store failed to note that the answer was read.
    let seems_unread =
        |it: &Call| is_unclear(it) || evidence.store_faults(it.began, it.ended).next().is_some();
    let follows_unread = action.tool == Tool::Click
        && others().any(|it| evidence.may_lead_to(&it.action, action) && seems_unread(it));
    differs
        || follows_unread
        || under_old_policy
        || meets_undo
        || reopening_is_unclear
        || evidence.has_edits(action.tool)
}

/// Whether a yes to this very call was waiting for it, unused.
fn is_approved(evidence: Evidence<'_>, call: &Call) -> bool {
    let (history, action) = (evidence.history, &call.action);
    let is_related = |other: &Action| {
        (other.tool, &other.owner) == (action.tool, &action.owner)
            && other.arguments.item == action.arguments.item
    };
    let mut questions = history
        .questions
        .iter()
        .filter(|it| is_related(&it.action) && it.seen < call.began);
    let (Some(question), None) = (questions.next(), questions.next()) else {
        return false;
    };
    let Some(decision) = question
        .decision
        .filter(|it| it.approved.is_some() && it.ended < call.began)
    else {
        return false;
    };
    let related = || {
        evidence
            .calls()
            .filter(|it| is_related(&it.action) && it.began < call.ended)
    };
    let asked = related().next().map_or(call.began, |first| first.began);
    // A call that left halfway through asking may not have made its request known to rewordings.
    let is_known = |it: &Call| {
        let is_whole = it
            .answer
            .code()
            .is_some_and(|code| code != Code::StoreUnavailable);
        is_whole && it.deadline.is_none()
            || it.action.arguments == action.arguments && !evidence.setup.has(Feature::Respelling)
    };
    // Another call may have been edited into this one. A yes from before that is not for a repeat.
    let was_edited_into = evidence.calls().any(|by| {
        by.began < call.began
            && by.ended > asked
            && !is_related(&by.action)
            && evidence.may_lead_to(&by.action, action)
            && by.answer.code() != Some(Code::ApprovalPending)
            && (by.action.arguments.item != action.arguments.item
                || history
                    .requests
                    .iter()
                    .any(|it| it.call == Some(by.id) && it.sent > asked))
    });
    question.action.arguments.is_same(&action.arguments)
        && (action.tool != Tool::Click || question.action.arguments.note == action.arguments.note)
        && !was_edited_into
        // A rollback withdraws the run's approvals.
        && !(evidence.saga_of(&action.owner).iter())
            .any(|saga| saga.goes.iter().any(|go| go.is_rollback && go.began < call.ended))
        // Another run's attempt in doubt can only be resent in its own words, which need a yes too.
        && !(evidence.setup.rules(action.tool).keyed
            && evidence.ever_forever(action.tool, call.version)
            && evidence.is_shared(action))
        && call.deadline.is_none()
        && call.ended.at_most_since(asked) < evidence.setup.approval_lifetime
        && related().all(|it| it.version == call.version && is_known(it))
        && related()
            .all(|it| it.ended < decision.began || it.answer.code() == Some(Code::ApprovalPending))
        && evidence.store_faults(asked, call.ended).next().is_none()
}

/// Whether the doubt that the call met is its action's only history, and the downstream can end it.
fn can_be_found_out(evidence: Evidence<'_>, call: &Call) -> bool {
    let (action, rules) = (&call.action, evidence.setup.rules(call.action.tool));
    let mut earlier = evidence.calls().filter(|it| it.action.tool == action.tool);
    let first = earlier.next().map_or(call.began, |first| first.began);
    let can_resend =
        rules.keyed && !rules.has_fallback && call.ended.at_most_since(first) < rules.key_lifetime;
    let can_ask = rules.check.is_some_and(|check| check != Check::Coarse);
    let is_alone = evidence
        .effects_on(action.tool, action)
        .all(|it| it.action.owner == action.owner)
        && evidence.effects_on(action.tool, action).count() <= 1
        && !evidence
            .successes()
            .any(|(it, _)| it.ended < call.ended && evidence.may_lead_to(&it.action, action))
        && !evidence
            .calls()
            .any(|it| rules.reopened_by.contains(&it.action.tool))
        && evidence.history.sagas.is_empty()
        && !evidence.has_edits(action.tool);
    (can_resend || can_ask)
        && is_alone
        && call.version == 0
        && !call.ended.calendar_stepped_since(first)
}

fn is_stuck(evidence: Evidence<'_>, saga: &Saga) -> bool {
    let mut reports = saga.goes.iter().flat_map(|go| &go.report);
    if reports.any(|it| matches!(it.status, RunStatus::Finished | RunStatus::RolledBack)) {
        return false;
    }
    let Some(report) = saga.goes.last().and_then(|go| go.report.as_ref()) else {
        return true;
    };
    let mut failed = report
        .undo_failed
        .iter()
        .map(|id| &evidence.history.calls[*id]);
    report.status != RunStatus::RollingBack
        || !report.in_doubt.is_empty()
        || report.undo_failed.is_empty()
        || !failed.all(|step| undo_may_fail(evidence, step))
}

/// Whether there is a reason to leave the step's undo to a person.
fn undo_may_fail(evidence: Evidence<'_>, step: &Call) -> bool {
    let (history, action) = (evidence.history, &step.action);
    let mut questions = history
        .questions
        .iter()
        .filter(|it| it.action.owner == action.owner);
    let was_denied = questions.any(|it| it.action.tool == Tool::Cancel && it.denial().is_some());
    let lacks_result = history
        .settlements
        .iter()
        .any(|it| it.lacks_result && evidence.may_lead_to(action, &it.action));
    let was_cancelled = evidence.calls().any(|it| {
        let is_in_scope =
            it.action.owner == action.owner || evidence.setup.rules(Tool::Cancel).forever;
        // With no field that names its step, a cancel of another run's booking may be for any step.
        let is_stray = evidence.setup.rules(Tool::Cancel).whole_identity
            && evidence
                .effects_on(Tool::Book, &it.action)
                .any(|book| book.action.owner != action.owner);
        it.action.tool == Tool::Cancel
            && is_in_scope
            && (is_stray || evidence.touch(&it.action, action))
    });
    let may_meet_others =
        evidence.ever_forever(Tool::Book, 1) || evidence.setup.rules(Tool::Cancel).forever;
    let was_edited = evidence.has_edits(Tool::Book) || evidence.has_edits(Tool::Cancel);
    was_denied
        || lacks_result
        || evidence
            .history
            .calls
            .iter()
            .any(|it| it.version != step.version)
        || was_cancelled
        || was_edited
        || may_meet_others && evidence.is_shared(action)
        || evidence.setup.has(Feature::HugeNumbers)
}
