//! Never twice: one intended action has at most one effect.

use super::{Evidence, Verdict};
use crate::{
    history::{Go, Request},
    setup::Tool,
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let forward = || {
        evidence
            .effects()
            .filter(|effect| !evidence.is_undo(effect) && effect.action.tool != Tool::Click)
    };
    for second in forward() {
        let earlier = forward().filter(|first| {
            let version = first.version.max(second.version);
            first.effect < second.effect
                && evidence.one_action(&first.action, &second.action, version)
        });
        let Some(first) = earlier.max_by_key(|first| first.effect) else {
            continue;
        };
        let version = first.version.max(second.version);
        if !evidence.may_be_forgotten(first, second.sent, version)
            && !may_be_reopened(evidence, first, second)
        {
            let details = format!("requests {} and {} are one action", first.id, second.id);
            verdict.flag(kind(evidence, first, second), details);
        }
    }
}

/// Whether something may have reversed `first` in time to make `second` a new action.
fn may_be_reopened<'a>(evidence: Evidence<'a>, first: &'a Request, second: &'a Request) -> bool {
    let action = &first.action;
    let reopeners = &evidence.setup.rules(action.tool).reopened_by;
    let claimed = evidence.earliest_claim(first);
    // A rollback takes anyone's once-ever cancellation for its own.
    let goes = evidence
        .saga_of(&action.owner)
        .map_or(&[][..], |saga| &saga.goes);
    let reports_it = |go: &Go| {
        let mut undone = go.report.iter().flat_map(|report| &report.undone);
        undone.any(|&call| Some(call) == first.call)
    };
    // One that crashed leaves it to a later go to report.
    let was_rolled_back = goes.iter().any(reports_it)
        && goes
            .iter()
            .any(|go| go.began < second.sent && (go.crashed || reports_it(go)));
    evidence.effects().any(|by| {
        // A step that a rollback undid, or found undone by its own run, may run in another.
        let undoes = (action.tool, by.action.tool) == (Tool::Book, Tool::Cancel)
            && (was_rolled_back
                || evidence.saga_of(&by.action.owner).is_some()
                    && (evidence.is_undo(by) || by.action.owner != second.action.owner));
        let reverses = reopeners.contains(&by.action.tool) || undoes;
        let covers = match by.action.tool {
            Tool::Release => by.action.owner.caller == action.owner.caller,
            _ => evidence.touch(&by.action, action),
        };
        reverses && covers && by.took_effect() > claimed && by.effect < second.effect
    })
}

/// The likeliest cause, so that a sweep sorts its failures.
fn kind(evidence: Evidence<'_>, first: &Request, second: &Request) -> &'static str {
    let (a, b) = (&first.action.arguments, &second.action.arguments);
    let reopeners = &evidence.setup.rules(first.action.tool).reopened_by;
    let is_reopener =
        |by: &Request| reopeners.contains(&by.action.tool) && by.effect < second.effect;
    let is_respelled = first.spelling["item"] != second.spelling["item"]
        || a.amount == b.amount && first.spelling != second.spelling;
    if first.version != second.version {
        "twice/across-a-change"
    } else if (a.form, a.extra) != (b.form, b.extra) {
        "twice/alike"
    } else if is_respelled {
        "twice/respelled"
    } else if evidence.effects().any(is_reopener) {
        "twice/wrongly-reopened"
    } else if second.took_effect().calendar_stepped_since(first.sent) {
        "twice/across-a-calendar-step"
    } else {
        "twice/same"
    }
}
