use futures_util::future::BoxFuture;
use tower_classify::Failure;
use tower_idempotent::Intent;

use crate::{RunId, Step};

/// Settles and undoes steps, for a stack that does not use [`StepLayer`](crate::StepLayer).
///
/// A rollback has no deadline, so each future must bound its own time.
pub trait Compensator: Send + Sync + 'static {
    /// Tries to end a step's doubt in the ledger, as `Idempotent::resolve` does.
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
}
