//! One call's way through the ledger.

mod answer;
mod inner;
mod recover;

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Class, Code, Failure};
use tower_service::Service;

use self::recover::Repeat;
pub(crate) use self::{
    answer::{count_duplicate, still_running},
    inner::InnerService,
};
use crate::{
    Recovery,
    config::Config,
    ledger::{Claim, Target},
};

pub(crate) struct LedgerCall<'a, S, Req, Res> {
    config: &'a Config<Req, Res>,
    target: &'a Target,
    recovery: Option<&'a Recovery<Req, Res>>,
    inner: InnerService<S>,
}

impl<'a, S, Req, Res> LedgerCall<'a, S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    Res: Serialize + DeserializeOwned,
{
    pub(crate) fn new(
        config: &'a Config<Req, Res>,
        target: &'a Target,
        inner: InnerService<S>,
    ) -> Self {
        Self {
            config,
            target,
            recovery: config.recovery(&target.action.tool),
            inner,
        }
    }

    pub(crate) async fn run(&mut self, mut request: Req) -> Result<Res, Failure> {
        let mut repeat = None;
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
            let mut claim = self.config.ledger.claim(self.target, stored);
            let found = claim.enter(self.target).await?;
            let mut doubt = None;
            if found.is_none() {
                let copy = self.recovery.map(|recovery| (recovery.copy)(&request));
                let failure = match self.send(&mut claim, request).await {
                    Ok(response) => return Ok(response),
                    Err(failure) => failure,
                };
                request = match copy {
                    Some(copy) if is_worth_recovering(&failure) => copy,
                    _ => return Err(failure),
                };
                doubt = Some((claim.attempt(), failure));
            }
            drop(claim);
            let repeat =
                repeat.get_or_insert_with(|| Repeat::new(self.config.ledger.wait_budget()));
            if let Some((attempt, failure)) = doubt {
                repeat.own_doubt(attempt, failure);
            }
            self.inner.release();
            // Boxed, or every call's future would have the size of a recovery.
            if let Some(response) = Box::pin(self.repeat(repeat, found, &mut request)).await? {
                return Ok(response);
            }
        }
    }

    /// Ends the action's doubt if it can, and never starts the action.
    pub(crate) async fn resolve(&mut self, mut request: Req) -> Result<Option<Res>, Failure> {
        let Some(found) = self.config.ledger.find(self.target).await? else {
            return Ok(None);
        };
        let mut repeat = Repeat::resolving(self.config.ledger.wait_budget());
        self.repeat(&mut repeat, Some(found), &mut request).await
    }

    /// Sends the request to the ready inner service, and records the answer.
    async fn send(&mut self, claim: &mut Claim<'_>, mut request: Req) -> Result<Res, Failure> {
        if let Some(with_key) = &self.config.with_key {
            with_key(&mut request, claim.downstream_key());
        }
        claim.sending();
        let outcome = claim.hold(self.inner.call(request)).await;
        let ending = outcome.as_ref().map_err(Failure::class).map(|response| {
            self.config.budget.earn(0);
            self.config.ledger.keepable(response)
        });
        claim.end(ending).await;
        outcome
    }
}

/// A tool's own error, or a refusal of the request itself, would only come again.
fn is_worth_recovering(failure: &Failure) -> bool {
    failure.class() == Class::Ambiguous
        && !matches!(failure.code(), Code::ToolError | Code::InputRequired)
}
