//! Questions about a history that several checks ask.

use crate::{
    history::{Action, At, Call, History, Owner, Question, Request, Saga, Success},
    setup::{Arguments, RETENTION, Setup, Tool},
};

#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub(super) setup: &'a Setup,
    pub(super) history: &'a History,
}

impl Request {
    pub(super) fn took_effect(&self) -> At {
        self.effect.unwrap_or(At::NEVER)
    }
}

impl<'a> Evidence<'a> {
    /// The calls that ask for an action, and not for its status.
    pub(super) fn calls(self) -> impl Iterator<Item = &'a Call> {
        self.history.calls.iter().filter(|call| !call.asks_status)
    }

    pub(super) fn successes(self) -> impl Iterator<Item = (&'a Call, &'a Success)> {
        self.calls()
            .filter_map(|call| Some((call, call.answer.success()?)))
    }

    pub(super) fn effects(self) -> impl Iterator<Item = &'a Request> {
        self.history
            .requests
            .iter()
            .filter(|request| request.effect.is_some())
    }

    /// The effects of `tool` on the item and for the caller of `action`.
    pub(super) fn effects_on(
        self,
        tool: Tool,
        action: &'a Action,
    ) -> impl Iterator<Item = &'a Request> {
        self.effects()
            .filter(move |it| it.action.tool == tool && self.touch(&it.action, action))
    }

    /// The effects that `action` may have led to, as it was asked for or as it was edited.
    pub(super) fn effects_for(self, action: &'a Action) -> impl Iterator<Item = &'a Request> {
        self.effects()
            .filter(move |effect| self.may_lead_to(action, &effect.action))
    }

    /// Whether the two are about one item of one caller.
    pub(super) fn touch(self, a: &Action, b: &Action) -> bool {
        a.owner.caller == b.owner.caller && self.setup.same_item(&a.arguments, &b.arguments)
    }

    /// Whether a call for `asked` may have sent `sent`, in any run and with any amount.
    pub(super) fn may_lead_to(self, asked: &Action, sent: &Action) -> bool {
        let is_edit = |question: &Question| {
            question.action.tool == asked.tool
                && self.touch(&question.action, asked)
                && question
                    .approved()
                    .is_some_and(|it| self.setup.same_item(&it, &sent.arguments))
        };
        (asked.tool, &asked.owner.caller) == (sent.tool, &sent.owner.caller)
            && (self.touch(asked, sent) || self.history.questions.iter().any(is_edit))
    }

    /// Whether the arguments have one identity under every policy up to `version`.
    pub(super) fn one_identity(
        self,
        tool: Tool,
        a: &Arguments,
        b: &Arguments,
        version: usize,
    ) -> bool {
        let is_whole = self
            .setup
            .history_of(tool, version)
            .any(|it| it.whole_identity);
        match is_whole || tool == Tool::Release {
            true => self.setup.same_values(a, b),
            false => self.setup.same_item(a, b),
        }
    }

    pub(super) fn always_forever(self, tool: Tool, version: usize) -> bool {
        self.setup
            .history_of(tool, version)
            .all(|rules| rules.forever)
    }

    pub(super) fn ever_forever(self, tool: Tool, version: usize) -> bool {
        self.setup
            .history_of(tool, version)
            .any(|rules| rules.forever)
    }

    /// Whether the two are one action under every policy up to `version`.
    pub(super) fn one_action(self, a: &Action, b: &Action, version: usize) -> bool {
        (a.tool, &a.owner.caller) == (b.tool, &b.owner.caller)
            && (a.owner.run == b.owner.run || self.always_forever(a.tool, version))
            && self.one_identity(a.tool, &a.arguments, &b.arguments, version)
    }

    /// Whether the record of `effect` may have expired by `then`.
    pub(super) fn may_be_forgotten(self, effect: &Request, then: At, version: usize) -> bool {
        let lifetime = match effect.action.owner.run {
            Some(_) => RETENTION,
            None => self.setup.window,
        };
        !self.always_forever(effect.action.tool, version)
            && then.at_most_since(effect.sent) >= lifetime
    }

    /// The first request of the attempt that `request` belongs to.
    pub(super) fn first_with_key(self, request: &'a Request) -> &'a Request {
        let mut all = self.history.requests.iter();
        let first = all.find(|it| request.key.is_some() && it.key == request.key);
        first.unwrap_or(request)
    }

    pub(super) fn is_undo(self, request: &'a Request) -> bool {
        let first = self.first_with_key(request);
        request.action.tool == Tool::Cancel && first.call.is_none() && !self.is_resent(first)
    }

    /// The earliest that the action behind `effect` can have been claimed. A claim is not seen from
    /// outside, and may be that of an earlier call that never learned its outcome.
    pub(super) fn earliest_claim(self, effect: &'a Request) -> At {
        let before = self.effects_on(effect.action.tool, &effect.action);
        let before =
            before.filter(|it| it.id < effect.id && it.action.owner == effect.action.owner);
        let before = before.filter(|it| self.one_action(&it.action, &effect.action, 1));
        let since = before.map(|it| it.sent).max().unwrap_or_default();
        let first = self.first_with_key(effect);
        let calls = self.calls().filter(|call| {
            let may_have_claimed = call.answer.success().is_none() || call.ended > first.sent;
            [effect.call, first.call].contains(&Some(call.id))
                || self.may_lead_to(&call.action, &effect.action)
                    && may_have_claimed
                    && call.ended > since
        });
        let rollback = self
            .rollback_began(&first.action.owner)
            .filter(|_| first.call.is_none());
        calls
            .map(|call| call.began)
            .chain(rollback)
            .fold(first.sent, At::min)
    }

    pub(super) fn saga_of(self, owner: &Owner) -> Option<&'a Saga> {
        self.history.sagas.iter().find(|saga| saga.owner == *owner)
    }

    /// The earliest that a rollback of this run can have begun.
    pub(super) fn rollback_began(self, owner: &Owner) -> Option<At> {
        let goes = &self.saga_of(owner)?.goes;
        let went_forward = goes.iter().filter(|go| {
            go.report
                .as_ref()
                .is_some_and(|it| it.status == tower_harness::RunStatus::Suspended)
        });
        let since = went_forward.map(|go| go.began).max().unwrap_or_default();
        goes.iter()
            .filter(|go| go.ended > since)
            .map(|go| go.began)
            .min()
    }

    /// The sagas whose records cannot have expired between two goes, which would free their id.
    pub(super) fn sagas(self) -> impl Iterator<Item = &'a Saga> {
        self.history.sagas.iter().filter(|saga| {
            let ends = saga.goes.first().zip(saga.goes.last());
            ends.is_some_and(|(first, last)| last.ended.at_most_since(first.began) < RETENTION)
        })
    }

    /// Whether a checkpoint may have answered the call, with what was true in an earlier go.
    pub(super) fn may_be_resumed(self, call: &Call) -> bool {
        let is_same_step =
            |it: &Call| (it.step, &it.action.owner) == (call.step, &call.action.owner);
        call.step.is_some()
            && self
                .calls()
                .any(|it| it.id != call.id && it.began < call.ended && is_same_step(it))
    }

    /// Whether a rollback overtook the step and undid it, after which it is a `CONFLICT` in its run.
    pub(super) fn was_overtaken(self, call: &'a Call) -> bool {
        let mut undos = self.history.requests.iter().filter(|it| self.is_undo(it));
        undos.any(|undo| undo.action.owner == call.action.owner && undo.sent < call.ended)
    }

    /// Whether another run has called for the same item.
    pub(super) fn is_shared(self, action: &Action) -> bool {
        self.calls()
            .any(|it| it.action.owner != action.owner && self.may_lead_to(&it.action, action))
    }

    pub(super) fn has_edits(self, tool: Tool) -> bool {
        let mut questions = self
            .history
            .questions
            .iter()
            .filter(|it| it.action.tool == tool);
        questions.any(|it| {
            it.approved()
                .is_some_and(|approved| approved != it.action.arguments)
        })
    }

    pub(super) fn store_faults(self, from: At, to: At) -> impl Iterator<Item = bool> {
        let faults = self.history.store_faults.iter();
        faults
            .filter(move |(at, _)| (from..to).contains(at))
            .map(|(_, is_plain)| *is_plain)
    }
}
