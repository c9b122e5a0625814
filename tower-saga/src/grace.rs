use std::time::Duration;

use tokio::time::{Instant, timeout_at};

/// How long past its deadline a call may take to record its outcome.
const GRACE: Duration = Duration::from_secs(10);
/// The time for that when a wait for a person has outlasted the limit.
const LEAST: Duration = Duration::from_secs(1);

/// Gives up on recording an outcome a little after the deadline, or after `limit`.
pub(crate) async fn in_grace<F: Future>(limit: Option<Instant>, work: F) -> Option<F::Output> {
    let limit = limit.map(|limit| (limit + GRACE).max(Instant::now() + LEAST));
    let deadline = tower_deadline::current().map(|deadline| deadline + GRACE);
    match limit.into_iter().chain(deadline).min() {
        Some(end) => timeout_at(end, work).await.ok(),
        None => Some(work.await),
    }
}
