use std::{
    fmt,
    future::{poll_fn, ready},
    mem,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower_classify::{BoxError, Code, Failure};
use tower_idempotent::{Intent, ResponseFuture};
use tower_layer::Layer;
use tower_service::Service;

use crate::{RunId, RunStatus, Saga, StepLayer, checkpoint::Keep};

/// The service of [`StepLayer`].
pub struct StepService<S, Req, Res> {
    pub(crate) inner: S,
    pub(crate) layer: StepLayer<Req, Res>,
}

/// One call, as its run will note it.
struct Ticket {
    saga: Saga,
    intent: Intent,
    record: String,
    request: Value,
}

impl Ticket {
    /// If the call is about to take the place of an earlier try, keeps that for a rollback.
    async fn keep_earlier_try(&self) -> Result<(), Failure> {
        let ledger = &self.saga.sagas().ledger;
        if ledger.status(self.intent.clone()).await?.is_none()
            && let Some(earlier) = ledger.get(&self.record).await?
        {
            self.saga.keep_results(earlier.tool()).await?;
        }
        Ok(())
    }

    /// Keeps the result of an action that another run may send again.
    async fn keep_own_try(&self) -> Result<(), Failure> {
        let ledger = &self.saga.sagas().ledger;
        if ledger.can_reopen(&self.intent)
            && let Some(own) = ledger.get(&self.record).await?
        {
            self.saga.keep_results(own.tool()).await?;
        }
        Ok(())
    }
}

impl<S, Req, Res> StepService<S, Req, Res> {
    pub(crate) fn name(&self) -> &str {
        &self.layer.name
    }

    fn ticket(&self, request: &Req) -> Result<Ticket, Failure>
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
        let saga = sagas.live.lock().get(&id).and_then(Weak::upgrade);
        let saga = Saga(saga.ok_or_else(|| RunStatus::Interrupted.refusal())?);
        saga.0.workflow.steps.of(name)?;
        Ok(Ticket {
            saga,
            record: sagas.ledger.id_of(intent.clone())?,
            intent,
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
        let inner = take(&mut self.inner);
        let ticket = match self.ticket(&request) {
            Ok(ticket) => Arc::new(ticket),
            Err(failure) => return Box::pin(ready(Err(failure))),
        };
        let place = ticket.saga.place(Keep::Failures, &ticket.record);
        let mut claimed = self.layer.claim.layer(Gate {
            inner,
            ticket: ticket.clone(),
        });
        // The gate is ready, since it holds the instance that is.
        let call = claimed.call(request);
        Box::pin(place.visit(Keep::Failures, |_| async move {
            tower_deadline::within(ticket.keep_earlier_try()).await??;
            let response = call.await?;
            // The success stands whatever becomes of this, and the ledger has it for now.
            let _ = tower_deadline::within(ticket.keep_own_try()).await;
            Ok(response)
        }))
    }
}

/// Sits inside the claim, and lets a request by once its run has admitted it.
#[derive(Clone)]
struct Gate<S> {
    inner: S,
    ticket: Arc<Ticket>,
}

impl<S, Req> Service<Req> for Gate<S>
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
        let (mut inner, ticket) = (take(&mut self.inner), self.ticket.clone());
        Box::pin(async move {
            let admitted = ticket.saga.admit(&ticket.record, ticket.request.clone());
            tower_deadline::within(admitted).await??;
            inner.call(request).await.map_err(Failure::from_error)
        })
    }
}

/// Takes the instance that was polled ready, and leaves a clone.
fn take<S: Clone>(service: &mut S) -> S {
    let clone = service.clone();
    mem::replace(service, clone)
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
