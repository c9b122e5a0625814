//! Never unasked: a gated effect runs once for each approval, with the approved arguments.

use tower_harness::Code;

use super::{Evidence, Verdict};
use crate::{
    history::{Action, At, Question, Request},
    setup::{RETENTION, Tool},
};

pub(super) fn check(evidence: Evidence<'_>, verdict: &mut Verdict) {
    approvals_cover_effects(evidence, verdict);
    denials_hold(evidence, verdict);
    requests_hold(evidence, verdict);
    rules_spare_people(evidence, verdict);
}

impl Evidence<'_> {
    pub(super) fn needs_approval(self, action: &Action) -> bool {
        let rules = self.setup.rules(action.tool);
        rules.needs_approval(&action.arguments, action.owner.caller.as_deref())
    }

    /// Whether a verdict on one is a verdict on the other.
    fn is_alike(self, one: &Action, other: &Action) -> bool {
        (one.tool, &one.owner) == (other.tool, &other.owner)
            && self.setup.same_values(&one.arguments, &other.arguments)
            && (one.tool != Tool::Click || one.arguments.note == other.arguments.note)
    }
}

/// While a person thinks, no other wording or spelling of the call runs under an automatic rule.
fn requests_hold(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let questions = &evidence.history.questions;
    // A saga withdraws its requests.
    let is_plain = |it: &&Request| evidence.saga_of(&it.action.owner).is_none();
    for effect in evidence.effects().filter(is_plain) {
        let Some(call) = effect.call.map(|id| &evidence.history.calls[id]) else {
            continue;
        };
        // A click may recover one in other words, which has a question of its own.
        if call.action.tool == Tool::Click
            && effect.action.arguments.note != call.action.arguments.note
        {
            continue;
        }
        let alike = |action: &Action| evidence.is_alike(action, &call.action);
        let asked = || questions.iter().filter(|it| alike(&it.action));
        // No request is older than the first such call.
        let first = evidence
            .calls()
            .find(|it| alike(&it.action))
            .unwrap_or(call);
        if asked().any(|it| it.seen < call.began)
            && asked().all(|it| it.decision.is_none_or(|it| it.began > effect.sent))
            && effect.sent.at_most_since(first.began) < evidence.setup.approval_lifetime
        {
            let details = format!("request {} was sent while a person was asked", effect.id);
            verdict.flag("unasked/request-bypassed", details);
        }
    }
}

/// Nobody is asked about a call that a rule lets run, unless one alike needs approval.
fn rules_spare_people(evidence: Evidence<'_>, verdict: &mut Verdict) {
    for (number, Question { action, .. }) in evidence.history.questions.iter().enumerate() {
        let calls = evidence.calls().map(|it| &it.action);
        let mut all = calls.chain(evidence.history.questions.iter().map(|it| &it.action));
        if !all.any(|it| evidence.needs_approval(it) && evidence.may_lead_to(it, action)) {
            let details = format!("question {number} is about a call that needs no approval");
            verdict.flag("stuck/needless-question", details);
        }
    }
}

fn approvals_cover_effects(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let questions = &evidence.history.questions;
    let mut unused: Vec<_> = questions.iter().collect();
    let mut take = |fits: &dyn Fn(&Question) -> bool| {
        let found = unused.iter().position(|question| fits(question));
        found.map(|place| unused.remove(place)).is_some()
    };
    let is_gated = |effect: &&Request| evidence.needs_approval(&effect.action);
    let mut uncovered: Vec<_> = evidence.effects().filter(is_gated).collect();
    uncovered.retain(|effect| {
        !take(&|it| is_in_force(evidence, it, effect) && has_arguments(it, effect))
    });
    for effect in uncovered {
        let is_about_it = |question: &Question| {
            is_in_force(evidence, question, effect)
                && evidence.may_lead_to(&question.action, &effect.action)
        };
        let was_approved_once = questions.iter().any(|it| has_arguments(it, effect));
        let kind = match take(&is_about_it) {
            // A key binds the arguments that first went with it, so a resend cannot take later ones.
            true if effect.key.is_some() && was_approved_once => continue,
            true => "unasked/other-arguments",
            false if questions.iter().any(is_about_it) => "unasked/approval-used-twice",
            false => "unasked/no-approval",
        };
        verdict.flag(
            kind,
            format!("request {} has no approval of its own", effect.id),
        );
    }
}

fn has_arguments(question: &Question, effect: &Request) -> bool {
    question.action.tool == effect.action.tool
        && question.approved() == Some(effect.action.arguments)
}

/// Whether the question's run had been given a yes by then, and may have taken it before it lapsed.
fn is_in_force(evidence: Evidence<'_>, question: &Question, effect: &Request) -> bool {
    let Some(decision) = question.decision.filter(|it| it.approved.is_some()) else {
        return false;
    };
    let asked = &question.action;
    // It was asked before it was seen, so any step back may have added to its life.
    let is_fresh =
        |at: At| at.time <= question.seen.time + at.behind + evidence.setup.approval_lifetime;
    let mut calls = evidence
        .calls()
        .filter(|it| (it.action.tool, &it.action.owner) == (asked.tool, &asked.owner));
    let mut goes = evidence
        .saga_of(&asked.owner)
        .into_iter()
        .flat_map(|saga| &saga.goes);
    (asked.tool, &asked.owner) == (effect.action.tool, &effect.action.owner)
        && decision.began < effect.sent
        && (calls.any(|call| call.ended > decision.began && is_fresh(call.began))
            || goes.any(|go| go.ended > decision.began && is_fresh(go.began)))
}

/// A call that is the same as a denied one, or alike, asks nobody again.
fn denials_hold(evidence: Evidence<'_>, verdict: &mut Verdict) {
    let (setup, questions) = (evidence.setup, &evidence.history.questions);
    for (number, question) in questions.iter().enumerate() {
        let (Some(denial), denied) = (question.denial(), &question.action) else {
            continue;
        };
        let lasts = if denied.owner.run.is_some() {
            RETENTION
        } else {
            setup.window
        };
        // The denial of a twin closes the question, and saying no again then changes nothing.
        let since = (questions.iter())
            .filter(|it| (it.action.tool, &it.action.owner) == (denied.tool, &denied.owner))
            .filter(|it| setup.same_values(&it.action.arguments, &denied.arguments))
            .filter_map(|it| Some(it.denial()?.began).filter(|&began| began > question.seen))
            .fold(denial.began, Ord::min);
        let repeats = evidence.calls().filter(|call| {
            evidence.is_alike(&call.action, denied)
                && call.began > denial.ended
                && call.ended.at_most_since(since) < lasts
                // The question may have been about an undo, which is not the run's own call.
                && (call.step.is_none() || denied.tool != Tool::Cancel)
        });
        // Two processes may have asked at once, and the other question stands by itself.
        let has_twin = questions.iter().enumerate().any(|(other, it)| {
            other != number
                && (it.action.tool, &it.action.owner) == (denied.tool, &denied.owner)
                && evidence.touch(&it.action, denied)
                && it.seen < denial.ended
                && it
                    .decision
                    .is_none_or(|decision| decision.ended > denial.began)
        });
        for call in repeats.filter(|_| !has_twin) {
            let has_effect = evidence
                .effects()
                .any(|effect| effect.call == Some(call.id));
            if has_effect || call.answer.code() == Some(Code::ApprovalPending) {
                let details = format!("call {} got past the denial of question {number}", call.id);
                verdict.flag("unasked/denial-forgotten", details);
            }
        }
    }
}
