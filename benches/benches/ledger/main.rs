//! The ledger in memory, and the `Idempotency-Key` server layer, beside their peers.

mod calls;
mod server;

/// Each contender gets a fresh store after this many records, so that all are measured at one size.
const BATCH: u64 = 2000;

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    calls::compare(&runtime);
    server::compare(&runtime);
}

/// Adds up the time of `n` repeats, in batches.
fn in_batches(n: u64, mut batch: impl FnMut(u64) -> std::time::Duration) -> std::time::Duration {
    (0..n)
        .step_by(BATCH as usize)
        .map(|done| batch(BATCH.min(n - done)))
        .sum()
}
