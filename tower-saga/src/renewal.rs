//! How often a lease is renewed, whether it is on a run or on its job.

use std::time::Duration;

use tokio::time::sleep;

/// What came of one try at renewing a lease.
pub(crate) enum Renewal {
    Kept,
    Lost,
    /// The store did not say.
    Unknown,
}

/// Renews a lease of this length until it is lost.
pub(crate) async fn keep_renewing<F>(lease: Duration, mut renew: impl FnMut() -> F)
where
    F: Future<Output = Renewal>,
{
    let usual = lease / 3;
    let mut pause = usual;
    loop {
        sleep(pause).await;
        pause = match renew().await {
            Renewal::Kept => usual,
            Renewal::Lost => return,
            Renewal::Unknown => pause_after_failure(lease),
        };
    }
}

/// Short enough for many more tries at a write before the lease lapses.
pub(crate) fn pause_after_failure(lease: Duration) -> Duration {
    lease / 24
}
