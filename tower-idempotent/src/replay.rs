use std::{
    fmt,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Class, Code, Failure};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    Intent, Ledger, Replayed, ResponseFuture,
    call::{Inner, count_duplicate, still_running},
    layer::Config,
    ledger::Found,
    transition::Admission,
    wait::at_most,
};

/// Answers from the ledger before an approval gate, so that nobody is asked about an action that
/// is done, running, in conflict or in doubt.
///
/// It claims nothing, so it needs an [`IdempotentLayer`](crate::IdempotentLayer) with the same
/// intent inside the gate, whose [`replay_layer`](crate::IdempotentLayer::replay_layer) makes one
/// to match. A doubt that can be recovered is passed on; tell the gate that an approval covers
/// such repeats.
pub struct ReplayLayer<Req, Res> {
    pub(crate) config: Arc<Config<Req, Res>>,
}

impl<Req, Res> ReplayLayer<Req, Res> {
    /// Looks up in `ledger` what `intent` says that each request means.
    pub fn new(ledger: Ledger, intent: impl Fn(&Req) -> Intent + Send + Sync + 'static) -> Self {
        let config = Arc::new(Config::new(ledger, Arc::new(intent)));
        Self { config }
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
        let config = self.config.clone();
        Replay { inner, config }
    }
}

/// The service of [`ReplayLayer`].
pub struct Replay<S, Req, Res> {
    inner: S,
    config: Arc<Config<Req, Res>>,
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
        let (config, inner) = (self.config.clone(), Inner::take(&mut self.inner));
        Box::pin(async move { config.look_up(inner, request).await })
    }
}

impl<Req, Res: Serialize + DeserializeOwned> Config<Req, Res> {
    async fn look_up<S>(&self, mut inner: Inner<S>, request: Req) -> Result<Res, Failure>
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>> + Clone,
    {
        let (ledger, on_replay) = (&self.ledger, self.on_replay.as_deref());
        let target = self.target(&request)?;

        let mut found = ledger.find(&target).await?;
        if found
            .as_ref()
            .is_some_and(|found| found.admission == Admission::Wait)
        {
            inner.release();
            found = Box::pin(ledger.await_end(&target, &ledger.patience()))
                .await
                .ok_or_else(|| {
                    count_duplicate(&target.action.tool);
                    still_running(&target.action.tool)
                })?;
        }
        let doubt = match found {
            Some(found) if !is_recoverable(&found) => return found.answer(on_replay),
            found => found.map(|found| found.refusal()),
        };

        let outcome = match inner.ready().await {
            Ok(()) => inner.call(request).await.map_err(Failure::from_error),
            Err(failure) => Err(failure),
        };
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
        let config = self.config.clone();
        Self { config }
    }
}

impl<S: Clone, Req, Res> Clone for Replay<S, Req, Res> {
    fn clone(&self) -> Self {
        let (inner, config) = (self.inner.clone(), self.config.clone());
        Self { inner, config }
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
