//! What a caller or an operator is told is true, and comes in time.

use std::time::Duration;

use tower_harness::Code;

use super::{Evidence, Verdict};
use crate::{
    history::{Answer, Call, Request, Success},
    setup::{STALE_FOR, Tool},
};

/// What the manual allows past a deadline, to record an outcome.
const GRACE: Duration = Duration::from_secs(10);
/// For timers, which round up, and for the store's ordinary latency.
const SLACK: Duration = Duration::from_millis(100);

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    for call in &evidence.history.calls {
        let fault = match &call.answer {
            Answer::Success(success) if call.action.tool == Tool::Look => {
                read(evidence, call, success)
            }
            Answer::Success(success) => labels(evidence, call, success),
            Answer::Status(status) => status_tool(evidence, call, status),
            Answer::Failure { .. } if !call.asks_status => failure(evidence, call),
            _ => None,
        };
        for kind in fault.into_iter().chain(lateness(evidence, call)) {
            verdict.flag(kind, format!("call {}", call.id));
        }
    }
    doubts_are_listed(evidence, verdict);
}

fn labels(evidence: Evidence<'_>, call: &Call, success: &Success) -> Option<&'static str> {
    let effect = evidence.history.requests.get(success.ticket?)?;
    if evidence.may_be_resumed(call) {
        return None;
    }
    let is_own = effect.call == Some(call.id);
    let was_told_before = evidence.successes().any(|(earlier, told)| {
        told.ticket == success.ticket && !told.replayed && earlier.ended < call.began
    });
    let is_gated = evidence.needs_approval(&call.action) && evidence.needs_approval(&effect.action);
    let is_reworded =
        success.edited.is_none() && effect.action.arguments.note != call.action.arguments.note;
    // With a key, a resend cannot know that it is the first to arrive.
    if success.replayed && is_own && effect.key.is_none() && effect.is_answered {
        Some("report/fresh-called-a-replay")
    } else if !success.replayed && was_told_before {
        Some("report/replay-not-labelled")
    } else if is_own && effect.is_answered && effect.to_fallback != success.degraded {
        Some("report/fallback-label")
    } else {
        (is_gated && is_own && is_reworded && !success.replayed).then_some("report/edit-not-told")
    }
}

fn read(evidence: Evidence<'_>, call: &Call, success: &Success) -> Option<&'static str> {
    let source = success
        .ticket
        .and_then(|id| evidence.history.requests.get(id));
    let Some(source) = source
        .filter(|it| it.action.tool == Tool::Look && evidence.touch(&it.action, &call.action))
    else {
        return Some("dropped/another-reads-result");
    };
    let is_fresh = source.call == Some(call.id) && !source.to_fallback;
    let fetched = source
        .call
        .map_or(source.sent, |id| evidence.history.calls[id].ended);
    if is_fresh == success.degraded {
        return Some("report/fallback-label");
    }
    (call.began.time.saturating_sub(fetched.time) > STALE_FOR).then_some("report/too-stale")
}

fn failure(evidence: Evidence<'_>, call: &Call) -> Option<&'static str> {
    let has_effect = evidence
        .effects()
        .any(|effect| effect.call == Some(call.id));
    let is_denied = evidence.history.questions.iter().any(|question| {
        let asked = &question.action;
        (asked.tool, &asked.owner) == (call.action.tool, &call.action.owner)
            && asked.arguments.item == call.action.arguments.item
            && question
                .denial()
                .is_some_and(|denial| denial.began < call.ended)
    });
    match call.answer.code()? {
        // It says that the run is over, and the run's report says what became of its steps.
        Code::RunStopped if call.step.is_some() => None,
        Code::Conflict if evidence.was_overtaken(call) => None,
        _ if has_effect && call.answer.is_definite_failure() => {
            Some("report/definite-failure-had-an-effect")
        }
        Code::Denied if !is_denied => Some("report/denied-by-nobody"),
        _ => None,
    }
}

fn status_tool(evidence: Evidence<'_>, call: &Call, status: &str) -> Option<&'static str> {
    let action = &call.action;
    let stands = |effect: &Request| {
        let is_reversal = |by: &Request| by.action.tool != Tool::Book && by.sent < call.ended;
        effect.took_effect() < call.began
            && effect.action.arguments.is_same(&action.arguments)
            && evidence.one_action(&effect.action, action, call.version)
            && !evidence.may_be_forgotten(effect, call.ended, call.version)
            && !evidence.effects().any(is_reversal)
    };
    let is_false = match status {
        "done" => !evidence
            .effects_for(action)
            .any(|effect| effect.took_effect() < call.ended),
        "not_done" => evidence.effects().any(stands),
        _ => false,
    };
    is_false.then_some("report/false-status")
}

fn lateness(evidence: Evidence<'_>, call: &Call) -> Option<&'static str> {
    let rules = evidence.setup.rules(call.action.tool);
    // A fallback has time of its own, and a recovery as long again as the attempts.
    let by_policy = rules.total_timeout * if rules.has_fallback { 4 } else { 2 };
    let mut freezes = evidence.history.freezes.iter();
    let was_frozen = freezes.any(|it| it.start < call.ended.time && it.end > call.began.time);
    // A freeze puts off the start of a fallback's time.
    let starts_on_time = !(was_frozen && rules.has_fallback);
    let has_limit = starts_on_time && !rules.is_gated() && call.step.is_none() && !call.asks_status;
    let limit = call
        .deadline
        .into_iter()
        .chain(has_limit.then_some(by_policy))
        .min()?;
    let is_past = |time: Duration, limit| time - call.began.time > limit + SLACK;
    let mut requests = evidence
        .history
        .requests
        .iter()
        .filter(|it| it.call == Some(call.id));
    if requests.any(|request| request.sent < call.ended && is_past(request.sent.time, limit)) {
        return Some("late/request");
    }
    (is_past(call.ended.time, limit + GRACE) && !was_frozen).then_some("late/answer")
}

/// A write whose answer was lost, and that nothing can ask about, waits for an operator.
fn doubts_are_listed(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let history = evidence.history;
    let Some((at, listed)) = history
        .listing
        .as_ref()
        .filter(|_| !history.operator_was_unsure)
    else {
        return;
    };
    for request in history
        .requests
        .iter()
        .filter(|it| !it.is_answered && it.sent < *at)
    {
        let (action, rules) = (&request.action, evidence.setup.rules(request.action.tool));
        let needs_operator = !matches!(action.tool, Tool::Look | Tool::Click)
            && !rules.keyed
            && rules.check.is_none();
        let mut known = listed
            .iter()
            .chain(history.settlements.iter().map(|it| &it.action));
        if needs_operator && !known.any(|it| it.tool == action.tool && evidence.touch(it, action)) {
            let details = format!("request {} got no answer, and is not listed", request.id);
            verdict.flag("report/doubt-not-listed", details);
        }
    }
}
