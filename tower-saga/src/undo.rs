use std::{fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::Instant;
use tower_classify::{BoxError, Failure};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Intent, Ledger, Recovery};
use tower_layer::Layer;
use tower_service::Service;

use crate::{Compensator, RunId, Step, StepService, service::call_once};

pub(crate) const DEFAULT_BUDGET: Duration = Duration::from_secs(30);

type Claim<Req, Res> = IdempotentLayer<Undoing<Req, Res>, ()>;
type Sender<Req, Res> = dyn Fn(Claim<Req, Res>, Duration, Undoing<Req, Res>) -> BoxFuture<'static, Result<(), Failure>>
    + Send
    + Sync;
type Resolver<Req> = dyn Fn(Req) -> BoxFuture<'static, ()> + Send + Sync;

/// What an undo is asked to reverse.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undoing<Req, Res> {
    /// The step's request.
    pub request: Req,
    /// The step's result. `None` if it was too large to keep, or was settled without one.
    pub result: Option<Res>,
    /// The idempotency key that the step was sent with.
    pub step_key: String,
    /// The undo's own idempotency key.
    pub key: String,
}

/// How a step is reversed. The ledger lets it through once.
#[must_use]
pub struct Undo<Req, Res> {
    send: Box<Sender<Req, Res>>,
    recovery: Option<Recovery<Undoing<Req, Res>, ()>>,
    pub(crate) budget: Duration,
}

impl<Req: Send + 'static, Res: Send + 'static> Undo<Req, Res> {
    /// An undo that is any service. Its errors are read as a step's are: one that nobody classified
    /// leaves a doubt.
    pub fn new<S>(service: S) -> Self
    where
        S: Service<Undoing<Req, Res>, Response = (), Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
    {
        let service = Mutex::new(service);
        Self {
            send: Box::new(move |claim, budget, undoing| {
                let timed = DeadlineLayer::new(budget).layer(service.lock().clone());
                call_once(claim.layer(timed), undoing)
            }),
            recovery: None,
            budget: DEFAULT_BUDGET,
        }
    }

    /// Ends the undo's own doubts by `recovery`. Without one, only an operator can.
    pub fn recover(mut self, recovery: Recovery<Undoing<Req, Res>, ()>) -> Self {
        self.recovery = Some(recovery);
        self
    }

    /// The time for the undo, whatever the run has left. Recovering it, or settling its step, may
    /// take as long again. The default is 30 s.
    ///
    /// # Panics
    ///
    /// If it is zero, or over a year.
    pub fn budget(mut self, budget: Duration) -> Self {
        assert!(
            !budget.is_zero() && budget <= Duration::from_hours(365 * 24),
            "an undo's budget must be more than zero and at most a year"
        );
        self.budget = budget;
        self
    }
}

impl<Req, Res> fmt::Debug for Undo<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Undo")
            .field("recovery", &self.recovery)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}

/// The compensator of one [`StepService`].
pub(crate) struct StepCompensator<Req, Res> {
    ledger: Ledger,
    resolve: Arc<Resolver<Req>>,
    undo: Option<Undo<Req, Res>>,
    budget: Duration,
}

impl<Req, Res> StepCompensator<Req, Res>
where
    Req: Send + 'static,
    Res: Serialize + DeserializeOwned + Send + 'static,
{
    pub(crate) fn new<S>(
        step: &StepService<S, Req, Res>,
        budget: Duration,
        undo: Option<Undo<Req, Res>>,
    ) -> Self
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
    {
        let timed = DeadlineLayer::new(budget).layer(step.inner.clone());
        let can_undo = undo.is_some();
        let claimed = Mutex::new(step.layer.claim.layer(timed));
        Self {
            ledger: step.layer.sagas.store.ledger.clone(),
            resolve: Arc::new(move |request| match can_undo {
                true => claimed.lock().resolve(request).map(drop).boxed(),
                false => claimed.lock().inquire(request).map(drop).boxed(),
            }),
            undo,
            budget,
        }
    }

    fn timed<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F, Req, Res> {
        tower_deadline::scope(Instant::now() + 2 * self.budget, work)
    }
}

impl<Req, Res> Compensator for StepCompensator<Req, Res>
where
    Req: DeserializeOwned + Send + 'static,
    Res: Serialize + DeserializeOwned + Send + 'static,
{
    fn settle<'a>(&'a self, _: &'a RunId, step: &'a Step) -> BoxFuture<'a, ()> {
        let request = Req::deserialize(&step.request).ok();
        Box::pin(async move {
            if let Some(request) = request {
                self.timed((self.resolve)(request)).await;
            }
        })
    }

    fn undo<'a>(
        &'a self,
        _: &'a RunId,
        step: &'a Step,
        intent: Intent,
    ) -> Option<BoxFuture<'a, Result<(), Failure>>> {
        let undo = self.undo.as_ref()?;
        let mut claim = Claim::new(self.ledger.clone(), move |_| intent.clone())
            .with_key(|undoing, key| undoing.key = key.to_string());
        if let Some(recovery) = &undo.recovery {
            claim = claim.recover(recovery.clone());
        }
        Some(Box::pin(async move {
            let undoing = Undoing {
                request: Req::deserialize(&step.request).map_err(|_| {
                    Failure::fatal("the step's stored request no longer fits its type")
                })?,
                result: (step.result.as_ref()).and_then(|result| Res::deserialize(result).ok()),
                step_key: step.key.clone(),
                key: String::new(),
            };
            self.timed((undo.send)(claim, self.budget, undoing)).await
        }))
    }
}
