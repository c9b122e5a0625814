//! What a call does when it meets a record: wait, replay or recover.

use std::{ops::ControlFlow, pin::pin, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Class, Failure};
use tower_service::Service;

use super::{
    LedgerCall,
    answer::{count_duplicate, result_unavailable, still_running, still_settling},
    is_worth_recovering,
};
use crate::{
    DownstreamKey, Inquiry, Recovery, Replayed, Status, Verdict,
    ledger::Found,
    transition::{Admission, Finding, Remedy, remedy},
    wait::{WaitBudget, at_most, backoff},
};

/// `Break` has the call's outcome, where `Ok(None)` means that the action did not happen.
type Round<Res> = ControlFlow<Result<Option<Res>, Failure>>;

/// What a call has learned since it met a record.
pub(super) struct Repeat {
    waiting: WaitBudget,
    /// The attempt that this very call began.
    own: Option<u64>,
    /// Why this call's last request left a doubt.
    doubt: Option<Failure>,
    rounds: u32,
    /// Tries charged to the budget.
    spent: u32,
    /// Whether to stop at "it did not happen".
    resolving: bool,
}

impl Repeat {
    pub(super) fn new(waiting: WaitBudget) -> Self {
        Self {
            waiting,
            own: None,
            doubt: None,
            rounds: 0,
            spent: 0,
            resolving: false,
        }
    }

    pub(super) fn resolving(waiting: WaitBudget) -> Self {
        Self {
            resolving: true,
            ..Self::new(waiting)
        }
    }

    pub(super) fn own_doubt(&mut self, attempt: u64, failure: Failure) {
        self.own = Some(attempt);
        self.doubt = Some(failure);
    }

    fn give_up<Res>(&mut self, refusal: Failure) -> Round<Res> {
        ControlFlow::Break(Err(self.doubt.take().unwrap_or(refusal)))
    }
}

// The request is passed as `&mut` only so that the futures are `Send` without `Req: Sync`.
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
        let (ledger, tool) = (&self.config.ledger, &self.target.action.tool);
        let mut first = first.filter(|found| found.admission != Admission::Wait);
        loop {
            let found = match first.take() {
                Some(found) => found,
                None => match ledger.await_end(self.target, &repeat.waiting).await {
                    Some(Some(found)) => found,
                    Some(None) => {
                        repeat.doubt = None;
                        return Ok(None);
                    }
                    None => {
                        return Err(repeat.doubt.take().unwrap_or_else(|| {
                            count_duplicate(tool);
                            still_running(tool)
                        }));
                    }
                },
            };
            match (found.admission, self.recovery) {
                (Admission::Recover, Some(recovery)) => {
                    let round = self.round(recovery, repeat, found, request).await;
                    self.inner.release();
                    if let ControlFlow::Break(outcome) = round {
                        return outcome;
                    }
                }
                (Admission::Undone, _) if repeat.resolving => return Ok(None),
                _ if repeat.resolving || repeat.own == Some(found.body.attempt) => {
                    return found.outcome().map(Some);
                }
                _ => return found.answer(self.config.on_replay.as_deref()).map(Some),
            }
        }
    }

    /// One round of recovery: a status check, and then whatever that allows.
    async fn round(
        &mut self,
        recovery: &Recovery<Req, Res>,
        repeat: &mut Repeat,
        mut found: Found,
        request: &mut Req,
    ) -> Round<Res> {
        let ledger = &self.config.ledger;
        let original = original(recovery, repeat, &found, request);
        let Some(original) = original.filter(|_| repeat.rounds < recovery.max_rounds) else {
            return repeat.give_up(found.refusal());
        };
        // A check that follows this call's own request is extra load, unless it gets an answer.
        let on_credit = repeat.rounds == 0 && repeat.doubt.is_some() && recovery.check.is_some();
        if on_credit && !self.config.budget.spend() {
            return repeat.give_up(found.refusal());
        }
        repeat.rounds += 1;

        let verdict = self
            .check(recovery, repeat, &found, (recovery.copy)(&original))
            .await;
        if on_credit && !matches!(verdict, Some(Verdict::Unknown)) {
            self.config.budget.earn(1);
        }
        let finding = match verdict {
            None => Finding::NoCheck,
            Some(Verdict::Unknown) => Finding::Unknown,
            Some(Verdict::NotApplied) => {
                Finding::NotApplied(recovery.settling_time.saturating_sub(found.quiet))
            }
            Some(Verdict::Applied(response)) => {
                return self.applied(repeat, found, Some(response)).await;
            }
            Some(Verdict::AppliedWithoutResult) => return self.applied(repeat, found, None).await,
        };
        let can_resend = recovery
            .key_lifetime
            .is_some_and(|time| found.can_resend(time));
        let remedy = remedy(finding, can_resend);
        tracing::debug!(id = %found.key, tool = &*found.body.action.tool, ?finding, ?remedy, "recovering a doubt");
        let pause = match remedy {
            Remedy::RunAfresh if repeat.resolving => {
                let refusal = found.refusal();
                found.body.state = Status::NotDone;
                match at_most(ledger.store_timeout(), pin!(ledger.end_doubt(&mut found))).await {
                    Some(Ok(_)) => return ControlFlow::Continue(()),
                    _ => return repeat.give_up(refusal),
                }
            }
            Remedy::RunAfresh => return self.send_again(repeat, found, original, true).await,
            Remedy::Resend => return self.send_again(repeat, found, original, false).await,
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
            _ => repeat.give_up(found.refusal()),
        }
    }

    async fn check(
        &mut self,
        recovery: &Recovery<Req, Res>,
        repeat: &Repeat,
        found: &Found,
        mut request: Req,
    ) -> Option<Verdict<Res>> {
        let check = recovery.check.as_ref()?;
        let key = DownstreamKey::new(found.key, found.body.attempt);
        if let Some(with_key) = &self.config.with_key {
            with_key(&mut request, key);
        }
        let verdict = at_most(
            repeat.waiting.left(),
            check(Inquiry { request, key }).as_mut(),
        )
        .await;
        Some(verdict.and_then(Result::ok).unwrap_or(Verdict::Unknown))
    }

    async fn applied(
        &mut self,
        repeat: &Repeat,
        mut found: Found,
        response: Option<Res>,
    ) -> Round<Res> {
        let ledger = &self.config.ledger;
        tracing::debug!(id = %found.key, "the status check found the effect");
        found.body.succeed(
            response
                .as_ref()
                .and_then(|response| ledger.keepable(response)),
        );
        // If this write fails, the next call's check finds the same.
        at_most(ledger.store_timeout(), pin!(ledger.end_doubt(&mut found))).await;
        match response {
            Some(response) => self.recovered(repeat, &found, response),
            None => ControlFlow::Break(Err(result_unavailable(&found.body.action.tool))),
        }
    }

    async fn send_again(
        &mut self,
        repeat: &mut Repeat,
        found: Found,
        original: Req,
        afresh: bool,
    ) -> Round<Res> {
        // A later call's first request is no more than any call sends. The rest are extra load.
        if let Some(doubt) = &repeat.doubt {
            let floor = doubt.retry_after().unwrap_or(Duration::ZERO);
            let pause = backoff(repeat.rounds - 1).max(floor);
            if !(pause < repeat.waiting.left()
                && self.spend(repeat)
                && repeat.waiting.pause(pause).await)
            {
                return repeat.give_up(found.refusal());
            }
        }
        let Some(Ok(())) = at_most(repeat.waiting.left(), pin!(self.inner.ready())).await else {
            return repeat.give_up(found.refusal());
        };
        let config = self.config;
        let Ok(Some(mut claim)) = config.ledger.take_over(found.clone(), afresh).await else {
            return ControlFlow::Continue(());
        };
        let failure = match self.send(&mut claim, original).await {
            Ok(response) => return self.recovered(repeat, &found, response),
            Err(failure) if afresh && failure.class() != Class::Ambiguous => {
                return ControlFlow::Break(Err(failure));
            }
            Err(failure) => failure.after_effect(),
        };
        if repeat.own == Some(found.body.attempt) {
            repeat.own = Some(claim.attempt());
        }
        if failure.code().class() == Class::Fatal || !is_worth_recovering(&failure) {
            return ControlFlow::Break(Err(failure));
        }
        repeat.doubt = Some(failure);
        ControlFlow::Continue(())
    }

    fn spend(&self, repeat: &mut Repeat) -> bool {
        let granted = self.config.budget.spend();
        repeat.spent += u32::from(granted);
        granted
    }

    /// To a later call, the result is that of the earlier one, whose wording was sent.
    fn recovered(&self, repeat: &Repeat, found: &Found, mut response: Res) -> Round<Res> {
        tracing::debug!(id = %found.key, tool = &*found.body.action.tool, "recovered the result");
        self.config.budget.earn(repeat.spent);
        if repeat.own != Some(found.body.attempt) && !repeat.resolving {
            count_duplicate(&found.body.action.tool);
            let (age, edit) = (Duration::ZERO, found.body.action.edit.as_deref());
            response = Replayed { age, edit }.mark(response, self.config.on_replay.as_deref());
        }
        ControlFlow::Break(Ok(Some(response)))
    }
}

/// The request that is in doubt, which a later call may have reworded.
fn original<Req, Res>(
    recovery: &Recovery<Req, Res>,
    repeat: &Repeat,
    found: &Found,
    current: &Req,
) -> Option<Req> {
    if repeat.own == Some(found.body.attempt) {
        return Some((recovery.copy)(current));
    }
    (recovery.restore)(current, found.body.request.as_ref()?)
}
