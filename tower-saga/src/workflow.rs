use std::{collections::HashMap, fmt, future::ready, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Code, Failure};
use tower_idempotent::{Intent, LedgerError};
use tower_service::Service;

use crate::{
    Compensator, OnFailure, Outcome, Report, RunId, RunStatus, Saga, Sagas, Step, StepService,
    Undo,
    head::Head,
    rollback::Rollback,
    undo::{DEFAULT_BUDGET, Handlers},
};

/// A kind of run: its steps, how each is undone, and what a failure leads to. Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Workflow {
    pub(crate) sagas: Sagas,
    pub(crate) on_failure: OnFailure,
    pub(crate) steps: Arc<Steps>,
}

/// The compensator of each step, by name.
#[derive(Clone, Default)]
pub(crate) struct Steps {
    named: HashMap<String, Arc<dyn Compensator>>,
    others: Option<Arc<dyn Compensator>>,
}

impl Workflow {
    /// A workflow with no steps yet.
    pub fn new(sagas: &Sagas, on_failure: OnFailure) -> Self {
        Self {
            sagas: sagas.clone(),
            on_failure,
            steps: Arc::default(),
        }
    }

    /// Adds a step and its undo. A step that was not added is refused.
    ///
    /// # Panics
    ///
    /// If there is a step of that name already.
    pub fn step<S, Req, Res>(self, step: &StepService<S, Req, Res>, undo: Undo<Req, Res>) -> Self
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
        Req: DeserializeOwned + Send + 'static,
        Res: Serialize + DeserializeOwned + Send + 'static,
    {
        self.add(step.name(), Handlers::new(step, undo.budget, Some(undo)))
    }

    /// Adds a step that a rollback settles, and then leaves standing.
    ///
    /// # Panics
    ///
    /// If there is a step of that name already.
    pub fn step_without_undo<S, Req, Res>(self, step: &StepService<S, Req, Res>) -> Self
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
        Req: DeserializeOwned + Send + 'static,
        Res: Serialize + DeserializeOwned + Send + 'static,
    {
        self.add(step.name(), Handlers::new(step, DEFAULT_BUDGET, None))
    }

    fn add(mut self, name: &str, handlers: impl Compensator) -> Self {
        let named = &mut Arc::make_mut(&mut self.steps).named;
        let earlier = named.insert(name.to_owned(), Arc::new(handlers));
        assert!(earlier.is_none(), "two steps are named {name:?}");
        self
    }

    /// Hands every step that was not added by name to `compensator`.
    pub fn other_steps(mut self, compensator: impl Compensator) -> Self {
        Arc::make_mut(&mut self.steps).others = Some(Arc::new(compensator));
        self
    }

    /// Runs `body` as the run with this id, from the top: what the run has done before is replayed.
    /// If the run has begun to roll back, this goes on with that instead.
    ///
    /// # Errors
    ///
    /// Those of [`begin`](Self::begin) and [`Saga::end`]. The body's own is in the outcome.
    pub async fn run<T, Fut>(
        &self,
        id: impl Into<RunId>,
        body: impl FnOnce(Saga) -> Fut,
    ) -> Result<Outcome<T>, Failure>
    where
        Fut: Future<Output = Result<T, Failure>>,
    {
        let saga = self.begin(id).await?;
        saga.run(async { body(saga.clone()).await }).await
    }

    /// Begins a run or takes it up again, for code that is not one closure.
    ///
    /// # Errors
    ///
    /// `IN_PROGRESS` if a live process keeps the run until the deadline, or for a whole lease if
    /// there is none. Also if the id is empty, or the store fails.
    pub async fn begin(&self, id: impl Into<RunId>) -> Result<Saga, Failure> {
        Saga::begin(self, id.into()).await
    }

    /// Rolls back an unfinished run, also one that is under way, or goes on with its rollback.
    ///
    /// # Errors
    ///
    /// If there is no such run, if it has finished, or if the store fails.
    pub async fn roll_back(&self, id: impl Into<RunId>) -> Result<Report, Failure> {
        let id = id.into();
        match self.sagas.update(&id, |head| head?.reversed()).await? {
            Some(head) if head.status.is_reversed() => self.conclude(&head).await,
            Some(_) => Err(Failure::new(
                Code::Conflict,
                "the run has finished, so it cannot be rolled back",
            )),
            None => Err(Failure::new(Code::NotFound, "there is no such run")),
        }
    }

    /// Does what the run's status leaves to be done, and reports.
    pub(crate) async fn conclude(&self, head: &Head) -> Result<Report, Failure> {
        let rollback = Rollback {
            sagas: &self.sagas,
            id: &head.id,
            compensator: &*self.steps,
        };
        // The deadline may be the very reason for a rollback.
        tower_deadline::detach(async {
            match head.status {
                RunStatus::RollingBack => rollback.pass().await?,
                RunStatus::Finished | RunStatus::RolledBack => self.sagas.release(head).await?,
                _ => {}
            }
            let report = self.sagas.report(head.id.clone()).await?;
            Ok(report.ok_or(LedgerError::Changed)?)
        })
        .await
    }
}

impl Steps {
    pub(crate) fn of(&self, name: &str) -> Result<&dyn Compensator, Failure> {
        let found = self.named.get(name).or(self.others.as_ref());
        found.map(|it| &**it).ok_or_else(|| {
            Failure::fatal(format!("the workflow has no step {name:?}: add it first"))
        })
    }
}

impl Compensator for Steps {
    fn settle<'a>(&'a self, run: &'a RunId, step: &'a Step) -> BoxFuture<'a, ()> {
        match self.of(&step.name) {
            Ok(it) => it.settle(run, step),
            Err(_) => ready(()).boxed(),
        }
    }

    fn undo<'a>(
        &'a self,
        run: &'a RunId,
        step: &'a Step,
        intent: Intent,
    ) -> Option<BoxFuture<'a, Result<(), Failure>>> {
        match self.of(&step.name) {
            Ok(it) => it.undo(run, step, intent),
            Err(unknown) => Some(ready(Err(unknown)).boxed()),
        }
    }

    fn reversed_by(&self, step: &Step, later: &Step) -> Option<Result<(), Failure>> {
        self.of(&step.name).ok()?.reversed_by(step, later)
    }
}

impl fmt::Debug for Workflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workflow")
            .field("on_failure", &self.on_failure)
            .field("steps", &self.steps.named.keys())
            .finish_non_exhaustive()
    }
}
