//! A loop, a budget or a stop refuses a call only for a reason, and a new turn starts afresh.

use tower_harness::Code;

use super::{Evidence, Verdict};
use crate::{
    history::Call,
    setup::{Feature, MAX_CALLS, Tool},
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let calls = evidence.history.calls.iter();
    for call in calls.filter(|call| call.step.is_none()) {
        if let Some(kind) = needless_refusal(evidence, call) {
            verdict.flag(kind, format!("call {}", call.id));
        }
    }
}

fn needless_refusal(evidence: Evidence<'_>, call: &Call) -> Option<&'static str> {
    let (setup, action) = (evidence.setup, &call.action);
    let others = || {
        let all = evidence.history.calls.iter();
        all.filter(|it| it.id != call.id && it.action.owner == action.owner)
            .filter(|it| it.began < call.ended)
    };
    // A process knows only of the turns that began in it.
    let has_one_process = !setup.has(Feature::Replicas);
    let turn_began = (others().chain([call]))
        .filter(|it| it.begins_turn && (it.id == call.id || has_one_process && it.id < call.id))
        .map(|it| it.began)
        .max();
    let in_turn = || others().filter(|it| turn_began.is_none_or(|began| it.ended > began));
    let is_same_tool = |it: &&Call| it.action.tool == action.tool;
    let repeats = in_turn().filter(is_same_tool);
    let repeats = repeats.filter(|it| it.action.arguments.item == action.arguments.item);
    // The downstream never gives a read the same result twice.
    let mut requests = evidence.history.requests.iter();
    let has_news = action.tool == Tool::Look
        && requests.any(|it| it.call == Some(call.id) && it.is_answered && it.effect.is_some());
    match call.answer.code()? {
        Code::LoopDetected => (repeats.count() < 2 || has_news).then_some("stuck/needless-loop"),
        Code::RunStopped => {
            let was_warned = in_turn().any(|it| it.answer.code() == Some(Code::LoopDetected));
            (!was_warned).then_some("stuck/needless-stop")
        }
        Code::BudgetExceeded if evidence.may_be_over_cap(call) => None,
        Code::BudgetExceeded => {
            let elapsed = call.ended.time - turn_began.unwrap_or_default().time;
            let may_be_spent = action.tool == Tool::Look
                && others().filter(is_same_tool).count() >= MAX_CALLS
                || in_turn().count() >= 2 * MAX_CALLS
                || elapsed.as_secs() >= 300;
            (!setup.has(Feature::Budgets) || !may_be_spent).then_some("stuck/needless-budget")
        }
        _ => None,
    }
}
