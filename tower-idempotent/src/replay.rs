use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;
use tower_classify::{BoxError, Class, Code, Failure, misuse::CloneService};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    ActionRecord, Intent, Ledger, Replayed, ResponseFuture,
    call::{Checked, InnerService, check, count_duplicate, result_unavailable, still_running},
    config::Config,
    gate::{Handoff, is_recoverable},
    ledger::{Found, Target, cap_reached},
    transition::Admission,
    wait::until,
};

/// Answers from the ledger before an approval gate, so that nobody is asked about an action that
/// is done, running, in conflict or in doubt.
///
/// It claims nothing, so it needs an [`IdempotentLayer`](crate::IdempotentLayer) with the same
/// intent inside the gate, whose [`replay_layer`](crate::IdempotentLayer::replay_layer) makes one
/// to match. A doubt that can be recovered is passed on. A gate of `tower-approval` asks this layer
/// whether an approval covers that.
pub struct ReplayLayer<Req, Res> {
    config: Arc<Config<Req, Res>>,
    limits: Option<Arc<Limits<Req>>>,
}

type Limits<Req> = dyn Fn(&Req) -> [Option<Instant>; 2] + Send + Sync;

impl<Req, Res> ReplayLayer<Req, Res> {
    /// Looks up in `ledger` what `intent` says that each request means.
    pub fn new(ledger: Ledger, intent: impl Fn(&Req) -> Intent + Send + Sync + 'static) -> Self {
        Self::with_config(Arc::new(Config::new(ledger, Arc::new(intent))))
    }

    pub(crate) fn with_config(config: Arc<Config<Req, Res>>) -> Self {
        Self {
            config,
            limits: None,
        }
    }

    /// Sets two deadlines: for this layer's own waits, and for the rest of a call that has waited for
    /// a duplicate. Unlike a deadline around the layer, they leave a first call's wait for a person
    /// alone.
    #[doc(hidden)]
    #[must_use]
    pub fn deadlines(
        mut self,
        limits: impl Fn(&Req) -> [Option<Instant>; 2] + Send + Sync + 'static,
    ) -> Self {
        self.limits = Some(Arc::new(limits));
        self
    }

    /// Marks a response that is that of an earlier call.
    #[must_use]
    pub fn on_replay(
        mut self,
        mark: impl Fn(&mut Res, &Replayed<'_>) + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.config).on_replay = Some(Arc::new(mark));
        self
    }
}

impl<S, Req, Res> Layer<S> for ReplayLayer<Req, Res>
where
    S: Service<Req, Response = Res> + CloneService,
    Res: Serialize + DeserializeOwned,
{
    type Service = Replay<S, Req, Res>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        Replay { inner, layer }
    }
}

/// The service of [`ReplayLayer`].
pub struct Replay<S, Req, Res> {
    inner: S,
    layer: ReplayLayer<Req, Res>,
}

impl<S, Req, Res> Service<Req> for Replay<S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
    Res: Serialize + DeserializeOwned + Send + 'static,
{
    type Response = Res;
    type Error = Failure;
    type Future = ResponseFuture<Res>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let (layer, inner) = (self.layer.clone(), InnerService::take(&mut self.inner));
        Box::pin(async move { layer.look_up(inner, request).await })
    }
}

impl<Req, Res: Serialize + DeserializeOwned> ReplayLayer<Req, Res> {
    async fn look_up<S>(&self, mut inner: InnerService<S>, mut request: Req) -> Result<Res, Failure>
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    {
        let (ledger, on_replay) = (&self.config.ledger, self.config.on_replay.as_deref());
        let target = self.config.target(&request)?;
        let [own_end, whole_end] = self
            .limits
            .as_ref()
            .map_or([None; 2], |limits| limits(&request));
        let (mut end, mut doubt) = (None, None);

        let mut found = until(own_end, ledger.find(&target)).await?;
        if found
            .as_ref()
            .is_some_and(|it| it.admission == Admission::Wait)
        {
            inner.release();
            end = whole_end;
            let ended = until(own_end, async {
                ledger.await_end(&target, &ledger.wait_budget()).await
            });
            found = ended.await.ok_or_else(|| {
                count_duplicate(&target.action.tool);
                still_running(&target.action.tool)
            })?;
        }
        if let Some(found) = found.filter(Found::stands) {
            if !is_recoverable(&found, &target) {
                return found.answer(on_replay);
            }
            if let Some(answer) =
                until(own_end, self.check_first(&target, &found, &mut request)).await
            {
                return answer;
            }
            doubt = Some(Box::new(ActionRecord::new(found)));
        } else if target.action.max_calls.is_some() {
            until(own_end, Box::pin(self.check_cap(&target))).await?;
        }

        let handoff = Handoff::new(ledger.clone(), target, doubt);
        let send = async {
            inner.ready().await?;
            inner.call(request).await.map_err(Failure::from_error)
        };
        let outcome = Handoff::scope(Some(handoff.clone()), until(end, send)).await;
        let (answer, edited) = handoff.notes(|notes| (notes.answer.take(), notes.edited));
        match (outcome, answer) {
            (Ok(response), _) => {
                if let Some(sent) = edited {
                    // If this fails, a replay has the result without the gate's mark.
                    let _ = ledger
                        .in_time(ledger.keep_marked_result(sent, ledger.keepable(&response)))
                        .await;
                }
                Ok(response)
            }
            (Err(_), Some(found)) => found.answer(on_replay),
            (Err(failure), None) => self.reconsider(&handoff, failure).await,
        }
    }

    /// Nobody is asked about a call that its run has no place for. A twin may have taken the last.
    async fn check_cap(&self, target: &Target) -> Result<(), Failure> {
        let ledger = &self.config.ledger;
        let is_refused = ledger.is_capped(&target.action).await?
            && !ledger.find(target).await?.is_some_and(|it| it.stands());
        match is_refused {
            true => Err(cap_reached(&target.action.tool)),
            false => Ok(()),
        }
    }

    /// Another run's doubt is not covered by this run's approvals. If it turns out to have happened,
    /// nobody need be asked.
    async fn check_first(
        &self,
        target: &Target,
        found: &Found,
        request: &mut Req,
    ) -> Option<Result<Res, Failure>> {
        let (config, action) = (&*self.config, &found.body.action);
        let recovery = config
            .recovery(&action.tool)
            .filter(|_| action.run != target.action.run)?;
        let (original, limit) = (
            recovery.original(found, request)?,
            config.ledger.wait_budget().left(),
        );
        match check(config, recovery, target, found, original, limit).await {
            Checked::Applied(Some(response)) => {
                Some(Ok(found.recovered(response, config.on_replay.as_deref())))
            }
            Checked::Applied(None) => Some(Err(result_unavailable(&action.tool))),
            Checked::Open(_) => None,
        }
    }

    /// While a call was at the gate, a twin may have ended the action or its doubt. And of an action
    /// in doubt, nobody may be told that nothing was changed.
    async fn reconsider(&self, handoff: &Handoff, failure: Failure) -> Result<Res, Failure> {
        let (target, doubt, code) = (handoff.target(), handoff.doubt(), failure.code());
        if doubt.is_none()
            && !matches!(
                code,
                Code::ResultUnavailable | Code::InProgress | Code::ApprovalPending
            )
        {
            return Err(failure);
        }
        let refusal = match self.config.ledger.find(target).await {
            Ok(Some(found)) if found.admission == Admission::Replay => {
                return found.answer(self.config.on_replay.as_deref());
            }
            Ok(found) => found.filter(Found::stands).map(|found| found.refusal()),
            Err(_) => doubt.map(|doubt| doubt.found.refusal()),
        };
        Err(match (refusal, code) {
            (Some(_), Code::ApprovalPending | Code::Denied | Code::InputRequired) => {
                failure.with_hint("An earlier try at this action may have taken effect.")
            }
            (Some(refusal), _) if failure.class() != Class::Ambiguous => refusal,
            _ => failure,
        })
    }
}

impl<Req, Res> Clone for ReplayLayer<Req, Res> {
    fn clone(&self) -> Self {
        let (config, limits) = (self.config.clone(), self.limits.clone());
        Self { config, limits }
    }
}

impl<S: Clone, Req, Res> Clone for Replay<S, Req, Res> {
    fn clone(&self) -> Self {
        let (inner, layer) = (self.inner.clone(), self.layer.clone());
        Self { inner, layer }
    }
}

impl<Req, Res> fmt::Debug for ReplayLayer<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayLayer")
            .field("ledger", &self.config.ledger)
            .finish_non_exhaustive()
    }
}

impl<S: fmt::Debug, Req, Res> fmt::Debug for Replay<S, Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}
