//! What a call does when it meets a record: wait, replay or recover.

use std::{ops::ControlFlow, pin::pin, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower_classify::{BoxError, Class, Code, Failure};
use tower_service::Service;

use super::{
    Checked, LedgerCall,
    answer::{count_duplicate, result_unavailable, still_running, still_settling},
    check, is_worth_recovering,
};
use crate::{
    Recovery, Status,
    ledger::{Claim, Found},
    transition::{Admission, Finding, Remedy, remedy},
    wait::{WaitBudget, at_most, backoff},
};

/// `Break` has the call's outcome, where `Ok(None)` means that the action did not happen.
type Round<Res> = ControlFlow<Result<Option<Res>, Failure>>;

/// What a call is after.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    /// The action's effect.
    Run,
    /// To know whether the action stands, by a resend if need be.
    Resolve,
    /// To know that, with nothing sent.
    Inquire,
}

/// What a call has learned on its way.
pub(super) struct Repeat {
    goal: Goal,
    waiting: WaitBudget,
    /// The attempt that this very call began.
    own: Option<u64>,
    /// Why this call's last request left a doubt.
    doubt: Option<Failure>,
    rounds: u32,
    /// Tries charged to the budget.
    pub(super) spent: u32,
}

impl Repeat {
    pub(super) fn new(goal: Goal, waiting: WaitBudget) -> Self {
        Self {
            goal,
            waiting,
            own: None,
            doubt: None,
            rounds: 0,
            spent: 0,
        }
    }

    pub(super) fn own_doubt(&mut self, attempt: u64, failure: Failure) {
        self.own = Some(attempt);
        self.doubt = Some(failure);
    }

    fn owns(&self, found: &Found) -> bool {
        self.own == Some(found.body.attempt)
    }

    fn give_up<Res>(&mut self, found: &Found) -> Round<Res> {
        ControlFlow::Break(Err(self.doubt.take().unwrap_or_else(|| found.refusal())))
    }
}

impl<S, Req, Res> LedgerCall<'_, S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    Res: Serialize + DeserializeOwned,
{
    /// Follows the record to a result, or to `None` if the action turns out not to have happened.
    pub(super) async fn repeat(
        &mut self,
        repeat: &mut Repeat,
        first: Option<Found>,
        request: &mut Req,
    ) -> Result<Option<Res>, Failure> {
        let mut next = first.filter(|found| found.admission != Admission::Wait);
        loop {
            if next.is_none() {
                let end = self.config.ledger.await_end(&self.target, &repeat.waiting);
                next = Box::pin(end).await.ok_or_else(|| {
                    repeat.doubt.take().unwrap_or_else(|| {
                        count_duplicate(&self.target.action.tool);
                        still_running(&self.target.action.tool)
                    })
                })?;
            }
            self.note_meeting(next.as_ref());
            match (next.take(), self.recovery) {
                // This call has had its effect, whatever has been done about that since.
                (Some(found), _)
                    if repeat.owns(&found)
                        && matches!(found.body.state, Status::Done | Status::Undone) =>
                {
                    return found.result().map(Some);
                }
                (Some(found), Some(recovery)) if found.admission == Admission::Recover => {
                    // Boxed, or every call's future would have the size of a recovery.
                    let round = Box::pin(self.round(recovery, repeat, found, request)).await;
                    self.inner.release();
                    if let ControlFlow::Break(outcome) = round {
                        return outcome;
                    }
                }
                (Some(found), _) if found.stands() => {
                    return match repeat.goal {
                        Goal::Run => found.answer(self.config.on_replay.as_deref()).map(Some),
                        _ if found.admission == Admission::Undone => Ok(None),
                        _ => found.outcome().map(Some),
                    };
                }
                _ => {
                    // The doubt of an action that repeats can lapse, but not for the call that left it.
                    let doubt = repeat.doubt.take().filter(|_| self.target.repeats());
                    return doubt.map_or(Ok(None), Err);
                }
            }
        }
    }

    /// One round of recovery: a status check, and then whatever that allows.
    async fn round(
        &mut self,
        recovery: &Recovery<Req, Res>,
        repeat: &mut Repeat,
        found: Found,
        request: &mut Req,
    ) -> Round<Res> {
        let original = match repeat.owns(&found) {
            true => Some((recovery.copy)(request)),
            false => recovery.original(&found, request),
        };
        let Some(original) = original.filter(|_| repeat.rounds < recovery.max_rounds) else {
            return repeat.give_up(&found);
        };
        // A check that follows this call's own request is extra load, unless it gets an answer.
        let on_credit = repeat.rounds == 0 && repeat.doubt.is_some() && recovery.check.is_some();
        if on_credit && !self.config.budget.spend() {
            return repeat.give_up(&found);
        }
        repeat.rounds += 1;

        let (asked, limit) = ((recovery.copy)(&original), repeat.waiting.left());
        let checked = check(self.config, recovery, &self.target, &found, asked, limit).await;
        if on_credit && !matches!(checked, Checked::Open(Finding::Unknown)) {
            self.config.budget.earn(1);
        }
        let finding = match checked {
            Checked::Open(finding) => finding,
            Checked::Applied(Some(response)) => return self.recovered(repeat, &found, response),
            Checked::Applied(None) => {
                return ControlFlow::Break(Err(result_unavailable(&found.body.action.tool)));
            }
        };
        let can_resend = repeat.goal != Goal::Inquire
            && !self.target.lacks_attachment_of(&found.body.action)
            && recovery
                .key_lifetime
                .is_some_and(|time| found.can_resend(time))
            && self.may_resend(recovery, &found, request);
        let remedy = remedy(finding, can_resend);
        tracing::debug!(record = %found.key, tool = &*found.body.action.tool, ?finding, ?remedy, "recovering a doubt");
        let pause = match remedy {
            Remedy::RunAfresh => return self.not_applied(repeat, found).await,
            Remedy::Resend if recovery.sends_once && repeat.doubt.is_some() => None,
            Remedy::Resend => return self.resend(repeat, found, original, request).await,
            Remedy::CheckAfter(time) if time >= repeat.waiting.left() => {
                let failure = repeat.doubt.take().unwrap_or_else(|| found.refusal());
                return ControlFlow::Break(Err(still_settling(failure, time)));
            }
            Remedy::CheckAfter(time) => Some(time),
            Remedy::CheckAgain => self.spend(repeat).then(|| backoff(repeat.rounds)),
            Remedy::None => None,
        };
        match pause {
            Some(time) if repeat.waiting.pause(time).await => ControlFlow::Continue(()),
            _ => repeat.give_up(&found),
        }
    }

    /// A resend is in the attempt's own words, so a new approval must be for those.
    fn may_resend(&self, recovery: &Recovery<Req, Res>, found: &Found, request: &Req) -> bool {
        let value =
            |json: &serde_json::value::RawValue| serde_json::from_str::<Value>(json.get()).ok();
        match self.consent.as_ref().map(|consent| consent.attempt) {
            None => !(found.body).is_approved_for_others(self.target.action.run.as_deref()),
            Some(Some(attempt)) => attempt == found.body.attempt,
            Some(None) => {
                let approved = (recovery.save)(request).ok();
                approved.as_deref().and_then(value) == found.body.request.as_deref().and_then(value)
            }
        }
    }

    /// Records that the attempt did not happen, after which a call is free to make its own.
    async fn not_applied(&mut self, repeat: &mut Repeat, found: Found) -> Round<Res> {
        if repeat.goal == Goal::Run && !self.pause_to_send(repeat).await {
            return repeat.give_up(&found);
        }
        let (ledger, mut ended) = (&self.config.ledger, found.clone());
        (ended.body.state, ended.body.request) = (Status::NotDone, None);
        if let Some(consent) = self
            .consent
            .as_ref()
            .filter(|it| it.attempt == Some(found.body.attempt))
        {
            ended.body.approval = Some(consent.approval.clone());
        }
        match ledger.in_time(ledger.end_doubt(&mut ended)).await {
            Ok(is_recorded) => {
                repeat.doubt.take_if(|_| is_recorded);
                ControlFlow::Continue(())
            }
            Err(_) => repeat.give_up(&found),
        }
    }

    async fn resend(
        &mut self,
        repeat: &mut Repeat,
        found: Found,
        original: Req,
        request: &mut Req,
    ) -> Round<Res> {
        let is_ready = self.pause_to_send(repeat).await
            && matches!(
                at_most(repeat.waiting.left(), pin!(self.inner.ready())).await,
                Some(Ok(()))
            );
        if !is_ready {
            return repeat.give_up(&found);
        }
        let mut taken = found.clone();
        taken.share_for_resend(&self.target);
        if let Some(consent) = &self.consent {
            taken.body.approval = Some(consent.approval.clone());
        }
        let Ok(Some(mut claim)) = self.config.ledger.take_over(taken).await else {
            return ControlFlow::Continue(());
        };
        match self.prepare(&mut claim, request).await {
            Ok(true) => {}
            Ok(false) => {
                return match self.stand_back(claim, repeat).await {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => repeat.give_up(&found),
                };
            }
            // That may have ended the doubt.
            Err(failure) if failure.code() == Code::BudgetExceeded => {
                return ControlFlow::Continue(());
            }
            Err(_) => return repeat.give_up(&found),
        }
        let failure = match self.send(&mut claim, original).await {
            Ok(response) => return self.recovered(repeat, &found, response),
            Err(failure) => failure.after_effect(),
        };
        if failure.code().class() == Class::Fatal || !is_worth_recovering(&failure) {
            return ControlFlow::Break(Err(failure));
        }
        repeat.doubt = Some(failure);
        ControlFlow::Continue(())
    }

    /// Gives back a claim that was not sent, and lets a rival for the action go first.
    pub(super) async fn stand_back(
        &mut self,
        mut claim: Claim<'_>,
        repeat: &mut Repeat,
    ) -> Result<(), Failure> {
        claim.end(Err(Class::Retryable)).await;
        drop(claim);
        self.inner.release();
        match repeat.waiting.pause(backoff(0)).await {
            true => Ok(()),
            false => Err(tower_deadline::Expired.into()),
        }
    }

    /// A later call's first request is no more than any call sends. The rest are extra load.
    async fn pause_to_send(&mut self, repeat: &mut Repeat) -> bool {
        let Some(doubt) = &repeat.doubt else {
            return true;
        };
        let pause = backoff(repeat.rounds - 1).max(doubt.retry_after().unwrap_or(Duration::ZERO));
        pause < repeat.waiting.left() && self.spend(repeat) && repeat.waiting.pause(pause).await
    }

    fn spend(&self, repeat: &mut Repeat) -> bool {
        let granted = self.config.budget.spend();
        repeat.spent += u32::from(granted);
        granted
    }

    /// To a later call, the result is that of the earlier one, whose wording was sent.
    fn recovered(&self, repeat: &Repeat, found: &Found, mut response: Res) -> Round<Res> {
        tracing::debug!(record = %found.key, tool = &*found.body.action.tool, "recovered the result");
        self.config.budget.earn(repeat.spent);
        if repeat.goal == Goal::Run && !repeat.owns(found) {
            response = found.recovered(response, self.config.on_replay.as_deref());
        }
        ControlFlow::Break(Ok(Some(response)))
    }
}
