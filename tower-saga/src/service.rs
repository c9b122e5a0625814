use std::{
    fmt,
    future::{poll_fn, ready},
    sync::Arc,
    task::{Context, Poll},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower_classify::{BoxError, Code, Failure, capacity::take_ready};
use tower_idempotent::ResponseFuture;
use tower_layer::Layer;
use tower_service::Service;

use crate::{RunId, Saga, StepLayer, checkpoint::Keep};

/// The service of [`StepLayer`].
pub struct StepService<S, Req, Res> {
    pub(crate) inner: S,
    pub(crate) layer: StepLayer<Req, Res>,
}

/// One call, as its run will note it.
struct StepCall {
    saga: Saga,
    record: String,
    request: Value,
    can_reopen: bool,
}

impl<S, Req, Res> StepService<S, Req, Res> {
    pub(crate) fn name(&self) -> &str {
        &self.layer.name
    }

    fn describe(&self, request: &Req) -> Result<StepCall, Failure>
    where
        Req: Serialize,
    {
        let StepLayer { sagas, name, .. } = &self.layer;
        let invalid =
            |fault| Failure::new(Code::InvalidArguments, format!("step `{name}` {fault}"));
        let intent = (self.layer.intent)(request);
        let (caller, run) =
            (intent.owner()).ok_or_else(|| invalid("needs a run, and no window"))?;
        let id = RunId {
            caller: caller.map(str::to_owned),
            run: run.to_owned(),
        };
        Ok(StepCall {
            saga: sagas.live.find(&id, name)?,
            can_reopen: sagas.store.ledger.can_reopen(&intent),
            record: sagas.store.ledger.id_of(intent)?,
            request: serde_json::to_value(request)
                .map_err(|_| invalid("has a request that cannot be written as JSON"))?,
        })
    }
}

impl<S, Req, Res> Service<Req> for StepService<S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Serialize + Send + 'static,
    Res: Serialize + DeserializeOwned + Send + 'static,
{
    type Response = Res;
    type Error = Failure;
    type Future = ResponseFuture<Res>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let inner = take_ready(&mut self.inner);
        let step = match self.describe(&request) {
            Ok(step) => Arc::new(step),
            Err(failure) => return Box::pin(ready(Err(failure))),
        };
        let mut claimed = self.layer.claim.layer(Admit {
            inner,
            step: step.clone(),
        });
        // `Admit` is ready, since it holds the instance that is.
        let (call, name) = (claimed.call(request), self.layer.name.clone());
        let (saga, can_reopen) = (step.saga.clone(), step.can_reopen);
        Box::pin(
            step.saga
                .visit(Keep::Failures, &step.record, None, move |_| async move {
                    match can_reopen {
                        true => saga.keeping_tries(&name, None, call).await,
                        false => call.await,
                    }
                }),
        )
    }
}

/// Sits inside the claim, and lets a request by once its run has admitted it.
#[derive(Clone)]
struct Admit<S> {
    inner: S,
    step: Arc<StepCall>,
}

impl<S, Req> Service<Req> for Admit<S>
where
    S: Service<Req, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
{
    type Response = S::Response;
    type Error = Failure;
    type Future = ResponseFuture<S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let (mut inner, step) = (take_ready(&mut self.inner), self.step.clone());
        Box::pin(async move {
            step.saga.admit(&step.record, step.request.clone()).await?;
            inner.call(request).await.map_err(Failure::from_error)
        })
    }
}

pub(crate) fn call_once<S, Req>(mut service: S, request: Req) -> ResponseFuture<S::Response>
where
    S: Service<Req, Error = Failure, Future: Send> + Send + 'static,
    Req: Send + 'static,
{
    Box::pin(async move {
        tower_deadline::within(poll_fn(|cx| service.poll_ready(cx))).await??;
        service.call(request).await
    })
}

impl<S: Clone, Req, Res> Clone for StepService<S, Req, Res> {
    fn clone(&self) -> Self {
        let (inner, layer) = (self.inner.clone(), self.layer.clone());
        Self { inner, layer }
    }
}

impl<S: fmt::Debug, Req, Res> fmt::Debug for StepService<S, Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepService")
            .field("name", &self.layer.name)
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}
