//! A write that is meant to repeat: a repeat after a success runs, and one after a lost answer waits.

use tower_harness::Code;

use super::{Evidence, Verdict};
use crate::{
    history::{Answer, Call, Request},
    setup::Tool,
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let clicks = || {
        evidence
            .effects()
            .filter(|it| it.action.tool == Tool::Click)
    };
    for (first, second) in clicks().flat_map(|first| clicks().map(move |second| (first, second))) {
        if first.id < second.id
            && evidence.one_action(&first.action, &second.action, 0)
            && is_too_soon(evidence, first, second)
        {
            let details = format!("request {} followed {}, unheard of", second.id, first.id);
            verdict.flag("twice/after-a-lost-answer", details);
        }
    }
    let successes = || {
        evidence
            .successes()
            .filter(|(it, _)| it.action.tool == Tool::Click)
    };
    for (call, success) in successes() {
        // An outcome that could not be recorded in time makes its call seem to run on.
        let was_read = |earlier: &Call| {
            earlier.ended < call.began
                && !call.ended.calendar_stepped_since(earlier.began)
                && evidence
                    .store_faults(earlier.began, call.ended)
                    .next()
                    .is_none()
        };
        if successes().any(|(earlier, told)| told.ticket == success.ticket && was_read(earlier)) {
            let details = format!("call {} got a result that had been read", call.id);
            verdict.flag("dropped/repeat-replayed", details);
        }
    }
}

/// Whether `second` was sent within the window, before any call can have learned of `first`.
fn is_too_soon(evidence: Evidence<'_>, first: &Request, second: &Request) -> bool {
    let attempt = evidence.first_with_key(first);
    let mut requests = evidence.history.requests.iter();
    let was_answered = requests.any(|it| {
        evidence.first_with_key(it).id == attempt.id && (it.is_answered || it.is_own_error)
    });
    let rules = evidence.setup.rules(Tool::Click);
    let can_be_found_out = rules.check.is_some() || !evidence.history.settlements.is_empty();
    let may_have_learned = |call: &Call| {
        let may_be_told = match &call.answer {
            Answer::Success(success) => success.ticket == Some(first.id),
            Answer::Failure {
                code: Code::Conflict | Code::ResultUnavailable,
                ..
            } => true,
            Answer::None => true,
            _ => {
                call.deadline.is_some() || evidence.store_faults(call.began, call.ended).count() > 0
            }
        };
        may_be_told
            && evidence.may_lead_to(&call.action, &first.action)
            && call.ended > first.took_effect()
            && call.began < second.sent
    };
    !was_answered
        && second.sent.at_most_since(attempt.sent) < evidence.setup.window
        && !(can_be_found_out && evidence.calls().any(may_have_learned))
}
