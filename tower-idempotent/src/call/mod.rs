//! One call's way through the ledger.

mod answer;
mod budget;
mod inner;
mod key;
mod recover;

use std::pin::pin;

use serde::de::DeserializeOwned;
use tower_classify::{BoxError, Class, Code, Failure};
use tower_service::Service;

use self::recover::Repeat;
pub use self::{answer::Replayed, key::DownstreamKey};
pub(crate) use self::{
    answer::{OnReplay, count_duplicate, still_running},
    budget::Budget,
    inner::Inner,
};
use crate::{
    Recovery,
    body::{Keep, millis},
    layer::Config,
    ledger::{Claim, Entered, Target, record_on_span},
};

pub(crate) struct Call<'a, S, Req, Res> {
    config: &'a Config<Req, Res>,
    target: &'a Target,
    recovery: Option<&'a Recovery<Req, Res>>,
    inner: Inner<S>,
}

impl<Req, Res> Config<Req, Res> {
    #[inline]
    pub(crate) fn target(&self, request: &Req) -> Result<Target, Failure> {
        let mut intent = (self.intent)(request);
        if let Some(recovery) = self.recovery(&intent.action.tool) {
            intent.action.resend_ms = recovery.key_lifetime.map(millis);
            intent.action.status_check = recovery.check.is_some();
        }
        let target = self.ledger.target(intent)?;
        record_on_span(target.key);
        Ok(target)
    }
}

impl<'a, S, Req, Res> Call<'a, S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    Res: Keep + DeserializeOwned,
{
    #[inline]
    pub(crate) fn new(config: &'a Config<Req, Res>, target: &'a Target, inner: Inner<S>) -> Self {
        Self {
            config,
            target,
            recovery: config.recovery(&target.action.tool),
            inner,
        }
    }

    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` would hold the request twice"
    )]
    pub(crate) fn run(&mut self, mut request: Req) -> impl Future<Output = Result<Res, Failure>> {
        async move {
            let mut repeat: Option<Box<Repeat>> = None;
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
                let found = match claim.enter(self.target).await? {
                    Entered::Claimed => None,
                    Entered::Done(done) => {
                        return done
                            .answer(&self.target.action.tool, self.config.on_replay.as_deref());
                    }
                    Entered::Met(found) => Some(found),
                };
                let mut doubt = None;
                if found.is_none() {
                    let copy = self.recovery.map(|recovery| (recovery.copy)(&request));
                    let sent = self.send(&mut claim, request);
                    let failure = match self.settle(&mut claim, sent).await {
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
                let repeat = repeat
                    .get_or_insert_with(|| Box::new(Repeat::new(self.config.ledger.patience())));
                if let Some((attempt, failure)) = doubt {
                    repeat.own_doubt(attempt, failure);
                }
                self.inner.release();
                if let Some(response) = Box::pin(self.repeat(repeat, found, &mut request)).await? {
                    return Ok(response);
                }
            }
        }
    }

    /// Ends the action's doubt if it can, and never starts the action.
    pub(crate) async fn resolve(&mut self, mut request: Req) -> Result<Option<Res>, Failure> {
        let Some(found) = self.config.ledger.find(self.target).await? else {
            return Ok(None);
        };
        let mut repeat = Repeat::resolving(self.config.ledger.patience());
        self.repeat(&mut repeat, Some(Box::new(found)), &mut request)
            .await
    }

    /// Sends the request to the ready inner service.
    fn send(&mut self, claim: &mut Claim<'_>, mut request: Req) -> S::Future {
        if let Some(with_key) = &self.config.with_key {
            with_key(&mut request, claim.downstream_key());
        }
        claim.sending();
        self.inner.call(request)
    }

    /// Awaits the answer, and records it.
    async fn settle(&mut self, claim: &mut Claim<'_>, sent: S::Future) -> Result<Res, Failure> {
        let outcome = claim.hold(pin!(sent)).await;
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
