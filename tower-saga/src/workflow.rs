use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Code, Failure};
use tower_service::Service;

use crate::{
    Compensator, OnFailure, Outcome, Report, RunId, Saga, Sagas, StepService, Undo,
    compensator::Compensators,
    job::Job,
    rollback::conclude,
    run::StoredRun,
    undo::{DEFAULT_BUDGET, StepCompensator},
};

/// A kind of run: its steps, how each is undone, and what a failure leads to. Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Workflow {
    sagas: Sagas,
    on_failure: OnFailure,
    steps: Arc<Compensators>,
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
        self.add(
            step.name(),
            StepCompensator::new(step, undo.budget, Some(undo)),
        )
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
        self.add(
            step.name(),
            StepCompensator::new(step, DEFAULT_BUDGET, None),
        )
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
        self.begin_for(id.into(), None).await
    }

    /// As [`begin`](Self::begin), for the holder of the run's job if it has a name.
    #[doc(hidden)]
    pub async fn begin_for(&self, id: RunId, job: Option<&Job>) -> Result<Saga, Failure> {
        let Sagas { store, live } = &self.sagas;
        Saga::begin(store, live, &self.steps, id, self.on_failure, job).await
    }

    /// Rolls back an unfinished run, also one that is under way, or goes on with its rollback.
    ///
    /// # Errors
    ///
    /// If there is no such run, if it has finished, or if the store fails.
    pub async fn roll_back(&self, id: impl Into<RunId>) -> Result<Report, Failure> {
        let (store, id) = (&self.sagas.store, id.into());
        let if_unnamed =
            |run: Option<StoredRun>| run.filter(|it| it.workflow.is_none())?.reversed();
        let mut run = store.update(&id, if_unnamed).await?;
        if run.as_ref().is_some_and(|run| run.workflow.is_some()) {
            store.wake_to_roll_back(&id).await?;
            run = store.update(&id, |run| run?.reversed()).await?;
        }
        match run {
            Some(run) if run.status.is_reversed() => conclude(store, &run, &*self.steps).await,
            Some(_) => Err(Failure::new(
                Code::Conflict,
                "the run has finished, so it cannot be rolled back",
            )),
            None => Err(Failure::new(Code::NotFound, "there is no such run")),
        }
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
