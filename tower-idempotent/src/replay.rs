use std::{
    fmt,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;
use tower_classify::{BoxError, Class, Code, Failure};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    Intent, Ledger, Replayed, ResponseFuture,
    call::{InnerService, count_duplicate, still_running},
    config::Config,
    ledger::Found,
    transition::Admission,
    wait::{at_most, until},
};

/// Answers from the ledger before an approval gate, so that nobody is asked about an action that
/// is done, running, in conflict or in doubt.
///
/// It claims nothing, so it needs an [`IdempotentLayer`](crate::IdempotentLayer) with the same
/// intent inside the gate, whose [`replay_layer`](crate::IdempotentLayer::replay_layer) makes one
/// to match. A doubt that can be recovered is passed on; tell the gate that an approval covers
/// such repeats.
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

impl<S: Service<Req, Response = Res>, Req, Res> Layer<S> for ReplayLayer<Req, Res> {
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
    async fn look_up<S>(&self, mut inner: InnerService<S>, request: Req) -> Result<Res, Failure>
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    {
        let (ledger, on_replay) = (&self.config.ledger, self.config.on_replay.as_deref());
        let target = self.config.target(&request)?;

        let [own_end, whole_end] = self
            .limits
            .as_ref()
            .map_or([None; 2], |limits| limits(&request));
        let mut end = None;
        let look = async {
            let found = ledger.find(&target).await?;
            if found
                .as_ref()
                .is_none_or(|it| it.admission != Admission::Wait)
            {
                return Ok(found);
            }
            inner.release();
            end = whole_end;
            let ended = ledger.await_end(&target, &ledger.wait_budget()).await;
            ended.ok_or_else(|| {
                count_duplicate(&target.action.tool);
                still_running(&target.action.tool)
            })
        };
        let found = until(own_end, look).await?;
        let doubt = match found {
            Some(found) if !is_recoverable(&found) => return found.answer(on_replay),
            found => found.map(|found| found.refusal()),
        };

        let send = async {
            inner.ready().await?;
            inner.call(request).await.map_err(Failure::from_error)
        };
        let outcome = until(end, send).await;
        match outcome {
            Ok(mut response) => {
                // `&mut` keeps the future `Send` without `Res: Sync`.
                let result = &mut response;
                let note = ledger.note_edit(&target, move || ledger.keepable(&mut *result as &Res));
                // If this fails, the gate still stands between a repeat and a second effect.
                at_most(ledger.store_timeout(), pin!(note)).await;
                Ok(response)
            }
            // While this call was at the gate, a twin may have ended the action, or its doubt.
            Err(failure) if doubt.is_some() || is_about_a_twin(&failure) => {
                match Box::pin(ledger.find(&target)).await {
                    Ok(Some(found)) if found.admission == Admission::Replay => {
                        found.answer(on_replay)
                    }
                    Ok(None) => Err(failure),
                    _ if failure.class() == Class::Ambiguous => Err(failure),
                    Ok(Some(found)) => Err(found.refusal()),
                    Err(_) => Err(doubt.unwrap_or(failure)),
                }
            }
            Err(failure) => Err(failure),
        }
    }
}

fn is_recoverable(found: &Found) -> bool {
    found.admission == Admission::Recover
        && (found.body.action.status_check || found.can_resend(Duration::MAX))
}

fn is_about_a_twin(failure: &Failure) -> bool {
    matches!(
        failure.code(),
        Code::ResultUnavailable | Code::InProgress | Code::ApprovalPending
    )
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
