//! Never dropped: a success has had its effect, and no action is answered with another's result.

use tower_harness::Code;

use super::{Evidence, Verdict};
use crate::{
    history::{At, Call, Request, Success},
    setup::Tool,
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    for (call, success) in evidence
        .successes()
        .filter(|(call, _)| call.action.tool != Tool::Look)
    {
        let effect = success
            .ticket
            .and_then(|id| evidence.history.requests.get(id));
        let Some(effect) = effect.filter(|effect| effect.took_effect() < call.ended) else {
            verdict.flag(
                "dropped/no-effect",
                format!("call {} succeeded with no effect", call.id),
            );
            continue;
        };
        if let Some(kind) = mismatch(evidence, call, success, effect) {
            verdict.flag(
                kind,
                format!("call {} got the result of request {}", call.id, effect.id),
            );
        } else if let Some(by) = reversal(evidence, call, effect) {
            let (call, effect, by) = (call.id, effect.id, by.id);
            let details =
                format!("call {call} got the result of request {effect}, which {by} had reversed");
            verdict.flag("dropped/not-reopened", details);
        }
    }
    for call in evidence
        .calls()
        .filter(|call| call.answer.code() == Some(Code::ResultUnavailable))
    {
        if !evidence
            .effects_for(&call.action)
            .any(|effect| effect.took_effect() < call.ended)
        {
            verdict.flag(
                "dropped/no-effect",
                format!("call {} was told that it is done", call.id),
            );
        }
    }
}

/// How the effect is not what the call asked for, or not what it was told had run.
fn mismatch(
    evidence: Evidence<'_>,
    call: &Call,
    success: &Success,
    effect: &Request,
) -> Option<&'static str> {
    let (setup, asked, done) = (evidence.setup, &call.action, &effect.action);
    let version = call.version.max(effect.version);
    if (asked.tool, &asked.owner.caller) != (done.tool, &done.owner.caller) {
        return Some("dropped/another-action");
    }
    if asked.owner != done.owner && !evidence.ever_forever(asked.tool, version) {
        return Some("dropped/another-runs-action");
    }
    let Some(edited) = success.edited else {
        return if !setup.same_values(&asked.arguments, &done.arguments) {
            match evidence.has_edits(asked.tool) {
                true => Some("report/edit-not-told"),
                false => Some("dropped/another-action"),
            }
        } else {
            (!asked.arguments.is_same(&done.arguments)).then_some("dropped/alike-replayed")
        };
    };
    // A replay of another call's effect cannot say in what words that one was sent.
    let has_no_words = success.replayed && edited.note.is_none();
    if edited != done.arguments && !(has_no_words && edited.is_same(&done.arguments)) {
        return Some("report/false-edit");
    }
    let edited_in_this_run = evidence.history.questions.iter().any(|question| {
        question.action.owner == asked.owner
            && evidence.touch(&question.action, asked)
            && question
                .approved()
                .is_some_and(|it| setup.same_values(&it, &edited))
    });
    // Under a policy that has changed, the edit may have kept the identity that it had then.
    let keeps_identity =
        setup
            .history_of(asked.tool, version)
            .any(|rules| match rules.whole_identity {
                true => setup.same_values(&asked.arguments, &edited),
                false => setup.same_item(&asked.arguments, &edited),
            });
    (!keeps_identity && !edited_in_this_run).then_some("dropped/bound-by-anothers-edit")
}

/// An effect that had certainly reopened the action before the call began.
fn reversal<'a>(
    evidence: Evidence<'a>,
    call: &'a Call,
    effect: &'a Request,
) -> Option<&'a Request> {
    if evidence.may_be_resumed(call) {
        return None;
    }
    let (setup, done) = (evidence.setup, &effect.action);
    // A status check may find an effect whose record has expired.
    let rules = setup.rules(done.tool);
    if rules.check.is_some() && evidence.may_be_forgotten(effect, call.ended, call.version) {
        return None;
    }
    let is_whole = |tool| {
        setup
            .history_of(tool, call.version)
            .any(|rules| rules.whole_identity)
    };
    evidence.effects().find(|by| {
        let (a, b) = (&by.action.arguments, &done.arguments);
        let covers = by.action.tool == Tool::Release
            || (a.item, a.form) == (b.item, b.form)
                && (a.amount == b.amount || !(is_whole(by.action.tool) && is_whole(done.tool)));
        let in_scope = done.owner == call.action.owner
            && (by.action.owner == done.owner || was_given(evidence, by, effect, call))
            || by.action.owner.caller == done.owner.caller
                && evidence.always_forever(done.tool, call.version);
        setup.rules(done.tool).reopened_by.contains(&by.action.tool)
            && covers
            && in_scope
            && by.took_effect() < call.began
            && was_over(evidence, by, call.began)
            && earliest_turn(evidence, by) > last_sent(evidence, effect, call)
    })
}

/// Whether the run of `call` had been given another's once-ever `reopener`. Only tools that reopen
/// each other, under one policy, are sure to be in order then.
fn was_given(evidence: Evidence<'_>, reopener: &Request, effect: &Request, call: &Call) -> bool {
    let rules = evidence.setup.rules(reopener.action.tool);
    rules.reopened_by.contains(&effect.action.tool)
        && effect.version == call.version
        && evidence.successes().any(|(given, success)| {
            success.ticket == Some(reopener.id)
                && success.edited.is_none()
                && given.action.owner == call.action.owner
                && given.ended < call.began
        })
}

/// The earliest that the sender of `request` can have taken its turn. A resend takes one of its own.
fn earliest_turn<'a>(evidence: Evidence<'a>, request: &'a Request) -> At {
    match request.call {
        Some(id) => evidence.history.calls[id].began,
        None => evidence.earliest_claim(request),
    }
}

/// When the action was last sent before `call`. A resend takes the claim again.
fn last_sent(evidence: Evidence<'_>, effect: &Request, call: &Call) -> At {
    let requests = evidence.history.requests.iter();
    let resends =
        requests.filter(|it| it.key.is_some() && it.key == effect.key && it.sent < call.began);
    resends
        .map(|it| it.sent)
        .fold(effect.took_effect(), Ord::max)
}

/// Whether the request's sender had finished or gone. Until then, a repeat may count as the earlier.
fn was_over(evidence: Evidence<'_>, request: &Request, then: At) -> bool {
    let mut goes = evidence
        .saga_of(&request.action.owner)
        .into_iter()
        .flat_map(|saga| &saga.goes);
    match request.call {
        Some(id) => evidence.history.calls[id].ended < then,
        None => !goes.any(|go| go.began < request.sent && go.ended > then),
    }
}
