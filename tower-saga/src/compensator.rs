use std::{collections::HashMap, future::ready, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use tower_classify::Failure;
use tower_idempotent::Intent;

use crate::{RunId, Step};

/// Settles and undoes steps, for a stack that does not use [`StepLayer`](crate::StepLayer).
///
/// A rollback has no deadline, so each future must bound its own time.
pub trait Compensator: Send + Sync + 'static {
    /// Tries to end a step's doubt in the ledger, as `Idempotent::resolve` does. For a step that would
    /// not then be undone, it must send nothing, as `Idempotent::inquire` does.
    fn settle<'a>(&'a self, run: &'a RunId, step: &'a Step) -> BoxFuture<'a, ()>;

    /// Undoes a step that is done, through the ledger and under `intent`. `None` if the step has no
    /// undo.
    fn undo<'a>(
        &'a self,
        run: &'a RunId,
        step: &'a Step,
        intent: Intent,
    ) -> Option<BoxFuture<'a, Result<(), Failure>>>;

    /// Whether the run's own `later` step was an undo of `step`, so that no other may be sent. It
    /// gives a failure if that step may have reversed only a part.
    fn reversed_by(&self, _step: &Step, _later: &Step) -> Option<Result<(), Failure>> {
        None
    }

    /// As [`settle`](Self::settle), for the run's own exact undo of an earlier step. The rollback would
    /// send that anyway, so it may be resent.
    #[doc(hidden)]
    fn settle_own_undo<'a>(&'a self, _run: &'a RunId, _step: &'a Step) -> BoxFuture<'a, ()> {
        ready(()).boxed()
    }

    /// Where `later` may have reversed a part of several steps, it is taken to be about those for
    /// which this is highest.
    #[doc(hidden)]
    fn likeness(&self, _step: &Step, _later: &Step) -> usize {
        0
    }

    /// The intent for the step's undo, where that may have to be another than the `usual` one.
    #[doc(hidden)]
    fn intent_of_undo<'a>(
        &'a self,
        _run: &'a RunId,
        _step: &'a Step,
        usual: Intent,
    ) -> BoxFuture<'a, Result<Intent, Failure>> {
        ready(Ok(usual)).boxed()
    }
}

/// The compensator of each step, by name.
#[derive(Clone, Default)]
pub(crate) struct Compensators {
    pub(crate) named: HashMap<String, Arc<dyn Compensator>>,
    pub(crate) others: Option<Arc<dyn Compensator>>,
}

impl Compensators {
    pub(crate) fn of(&self, name: &str) -> Result<&dyn Compensator, Failure> {
        let found = self.named.get(name).or(self.others.as_ref());
        found.map(|it| &**it).ok_or_else(|| {
            Failure::fatal(format!("the workflow has no step {name:?}: add it first"))
        })
    }
}

impl Compensator for Compensators {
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

    fn settle_own_undo<'a>(&'a self, run: &'a RunId, step: &'a Step) -> BoxFuture<'a, ()> {
        match self.of(&step.name) {
            Ok(it) => it.settle_own_undo(run, step),
            Err(_) => ready(()).boxed(),
        }
    }

    fn likeness(&self, step: &Step, later: &Step) -> usize {
        self.of(&step.name).map_or(0, |it| it.likeness(step, later))
    }

    fn intent_of_undo<'a>(
        &'a self,
        run: &'a RunId,
        step: &'a Step,
        usual: Intent,
    ) -> BoxFuture<'a, Result<Intent, Failure>> {
        match self.of(&step.name) {
            Ok(it) => it.intent_of_undo(run, step, usual),
            Err(unknown) => ready(Err(unknown)).boxed(),
        }
    }
}
