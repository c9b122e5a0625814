//! One call's way through the ledger.

mod answer;
mod check;
mod inner;
mod recover;
pub(crate) mod unattended;

use std::pin::pin;

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Class, Code, Failure};
use tower_service::Service;

pub use self::answer::Mismatch;
use self::recover::Repeat;
pub(crate) use self::{
    answer::{count_duplicate, result_unavailable, still_running},
    check::{Checked, check},
    inner::InnerService,
    recover::Goal,
};
use crate::{
    Recovery,
    config::Config,
    gate::{Consent, Handoff},
    ledger::{Claim, Entered, Found, Target, cap_reached},
};

pub(crate) struct LedgerCall<'a, S, Req, Res> {
    config: &'a Config<Req, Res>,
    target: Target,
    recovery: Option<&'a Recovery<Req, Res>>,
    inner: InnerService<S>,
    /// The link to a look-up above, with a gate in between.
    handoff: Option<Handoff>,
    consent: Option<Consent>,
    /// Whether the gate has changed the call, and the request does not say so itself.
    is_edited: bool,
}

impl<'a, S, Req, Res> LedgerCall<'a, S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    Res: Serialize + DeserializeOwned,
{
    pub(crate) fn new(
        config: &'a Config<Req, Res>,
        request: &Req,
        inner: InnerService<S>,
        handoff: Option<Handoff>,
    ) -> Result<Self, Failure> {
        let target = config.target(request)?;
        let handoff = handoff.filter(|it| it.target().action.tool == target.action.tool);
        let consent = handoff.as_ref().and_then(|handoff| {
            handoff.notes(|notes| {
                notes.was_sent = Some(false);
                notes.consent.take()
            })
        });
        let recovery = config.recovery(&target.action.tool);
        let mut call = Self {
            config,
            target,
            recovery,
            inner,
            handoff,
            consent,
            is_edited: false,
        };
        call.note_edit();
        Ok(call)
    }

    pub(crate) async fn run(
        config: &'a Config<Req, Res>,
        request: Req,
        inner: InnerService<S>,
    ) -> Result<Res, Failure> {
        let mut call = Self::new(config, &request, inner, Handoff::current())?;
        Handoff::scope(None, pin!(call.claim_and_send(request))).await
    }

    async fn claim_and_send(&mut self, mut request: Req) -> Result<Res, Failure> {
        let ledger = &self.config.ledger;
        let mut repeat = Repeat::new(Goal::Run, ledger.wait_budget());
        loop {
            self.inner.ready().await?;
            if tower_deadline::remaining().is_some_and(|left| left.is_zero()) {
                return Err(tower_deadline::Expired.into());
            }
            let stored = self.recovery.map(|recovery| (recovery.save)(&request));
            let stored = stored.transpose().map_err(|error| {
                Failure::new(
                    Code::InvalidArguments,
                    "the request cannot be written as JSON",
                )
                .with_source(error)
            })?;
            let entered = ledger
                .enter(&self.target, stored, self.consent.as_ref())
                .await?;
            self.note_meeting(None);
            let found = match entered {
                Entered::Met(found)
                    if !found.knows_recipe && self.retarget(&mut request).await? =>
                {
                    continue;
                }
                Entered::Met(found) => Some(found),
                Entered::Claimed(mut claim) => {
                    if !self.prepare(&mut claim, &mut request).await? {
                        Box::pin(self.stand_back(claim, &mut repeat)).await?;
                        continue;
                    }
                    let copy = self.recovery.map(|recovery| (recovery.copy)(&request));
                    let failure = match self.send(&mut claim, request).await {
                        Ok(response) => {
                            self.config.budget.earn(repeat.spent);
                            return Ok(response);
                        }
                        Err(failure) => failure,
                    };
                    request = match copy {
                        Some(copy) if is_worth_recovering(&failure) => copy,
                        _ => return Err(failure),
                    };
                    repeat.own_doubt(claim.attempt(), failure);
                    None
                }
            };
            self.inner.release();
            if let Some(response) = self.repeat(&mut repeat, found, &mut request).await? {
                return Ok(response);
            }
        }
    }

    /// Ends the action's doubt if it can, and never starts the action.
    pub(crate) async fn find_out(
        mut self,
        mut request: Req,
        goal: Goal,
    ) -> Result<Option<Res>, Failure> {
        self.retarget(&mut request).await?;
        self.target.take_as_recorded();
        let Some(found) = self.config.ledger.find(&self.target).await? else {
            return Ok(None);
        };
        let mut repeat = Repeat::new(goal, self.config.ledger.wait_budget());
        self.repeat(&mut repeat, Some(found), &mut request).await
    }

    /// Tells the gate whether its approval and its edit describe the attempt that answers the call.
    fn note_meeting(&self, found: Option<&Found>) {
        let Some(handoff) = &self.handoff else {
            return;
        };
        let is_own = |found: &Found| self.target.keys().any(|key| key == found.key);
        handoff.notes(|notes| {
            notes.met_original = self.is_edited && found.is_some_and(|found| !is_own(found));
            if let Some((found, consent)) = found.zip(self.consent.as_ref()) {
                notes.met_another_attempt = consent.attempt != Some(found.body.attempt);
            }
        });
    }

    fn note_edit(&mut self) {
        if let Some(handoff) = &self.handoff {
            let change = self.consent.as_ref().and_then(|it| it.change.clone());
            self.target.go_on_from(handoff.target());
            self.is_edited = self.target.note_edit_of(handoff.target(), change);
        }
    }

    /// Works the call's keys out again if its recipes have changed, and says whether they have.
    ///
    /// Here and below, the request is `&mut` only so that the future is `Send` without `Req: Sync`.
    async fn retarget(&mut self, request: &mut Req) -> Result<bool, Failure> {
        let Some(revision) = self
            .config
            .revision
            .as_ref()
            .filter(|_| self.target.action.recipe.is_some())
        else {
            return Ok(false);
        };
        if revision().await? == self.target.revision {
            return Ok(false);
        }
        self.target = self.config.target(request)?;
        self.note_edit();
        Ok(true)
    }

    /// Binds the approval to the claim, and says whether the request may follow.
    async fn prepare(&mut self, claim: &mut Claim<'_>, request: &mut Req) -> Result<bool, Failure> {
        if let Some(consent) = &mut self.consent {
            consent.attempt = Some(claim.attempt());
        }
        let mut prepared = match self.retarget(request).await {
            Ok(true) => Ok(false),
            Ok(false) => claim.prepare(&self.target).await.map_err(Failure::from),
            Err(failure) => Err(failure),
        };
        if matches!(prepared, Ok(true)) && self.target.action.max_calls.is_some() {
            prepared = match Box::pin(claim.take_place()).await {
                Ok(false) => Err(cap_reached(&self.target.action.tool)),
                placed => placed.map_err(Failure::from),
            };
        }
        if prepared.is_err() {
            claim.end(Err(Class::Retryable)).await;
        }
        prepared.map(|may_follow| may_follow && !claim.has_lapsed())
    }

    /// Sends the request to the ready inner service, and records the answer.
    async fn send(&mut self, claim: &mut Claim<'_>, mut request: Req) -> Result<Res, Failure> {
        let key = claim.downstream_key();
        if let Some(with_key) = &self.config.with_key {
            with_key(&mut request, key);
        }
        if let Some(handoff) = &self.handoff {
            handoff.notes(|notes| {
                (notes.was_sent, notes.edited) = (Some(true), self.is_edited.then_some(key))
            });
        }
        claim.sending();
        let outcome = claim.hold(self.inner.call(request)).await;
        if let Err(failure) = &outcome {
            tracing::debug!(record = %key.record, code = %failure.code(), class = ?failure.class(), "the attempt failed");
            claim.note_failure(failure);
        }
        let ending = outcome.as_ref().map_err(Failure::class);
        let ending = ending.map(|response| self.config.ledger.keepable(response));
        claim.answer(ending, self.target.has_left()).await;
        outcome
    }
}

/// A tool's own error, or a refusal of the request itself, would only come again.
fn is_worth_recovering(failure: &Failure) -> bool {
    failure.class() == Class::Ambiguous
        && !matches!(failure.code(), Code::ToolError | Code::InputRequired)
}
