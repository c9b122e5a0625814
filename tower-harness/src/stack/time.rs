use std::time::Duration;

use tokio::time::Instant;
use tower_idempotent::until;

use super::stage::StageLayer;
use crate::Invocation;

/// Ends the waits of the layers below after `limit`, or at the run's deadline.
pub(super) fn time_limit(limit: Duration) -> StageLayer {
    StageLayer::from_fn(move |call, next| until(deadline(&call, limit), next.send(call)))
}

/// The sooner of `limit` from now and the run's deadline, which a wait for approval moves.
pub(super) fn deadline(call: &Invocation, limit: Duration) -> Option<Instant> {
    let run = call
        .parts
        .run
        .as_ref()
        .map(|run| run.progress().clock.deadline());
    run.into_iter()
        .chain(Instant::now().checked_add(limit))
        .min()
}
