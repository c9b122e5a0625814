//! The experiment of AWS's "Exponential Backoff and Jitter", run through the real layer: clients race
//! to update one versioned row, and each loser backs off and starts over.

use std::{cell::Cell, f64::consts::TAU, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::Failure;
use tower_retry_jitter::RetryLayer;

const CLIENTS: usize = 100;
const TRIALS: u32 = 50;

/// The experiment's millisecond. A longer one keeps the timer's rounding out of the result.
const TICK: Duration = Duration::from_millis(100);

/// The means that an independent simulation gives for full jitter.
const EXPECTED_WRITES: f64 = 797.0;
const EXPECTED_TICKS: f64 = 4926.0;

/// A trip over the network: normal, with a mean of 10 and a deviation of 2.
async fn hop() {
    let normal = (-2.0 * (1.0 - fastrand::f64()).ln()).sqrt() * (TAU * fastrand::f64()).cos();
    sleep(TICK.mul_f64((10.0 + 2.0 * normal).abs())).await;
}

async fn update(version: &Cell<usize>, writes: &Cell<u32>) -> Result<(), Failure> {
    hop().await;
    let read = version.get();
    hop().await;
    hop().await;
    writes.set(writes.get() + 1);
    let won = version.get() == read;
    version.set(version.get() + usize::from(won));
    hop().await;
    won.then_some(())
        .ok_or_else(|| Failure::retryable("the row has changed"))
}

#[tokio::test(start_paused = true)]
async fn full_jitter_matches_the_reference_within_five_percent() {
    fastrand::seed(3);
    let layer = RetryLayer::new()
        .max_attempts(u32::MAX)
        .backoff(10 * TICK, 2000 * TICK)
        .max_wait(Duration::MAX)
        .without_budget();
    let (start, writes) = (Instant::now(), Cell::new(0));
    for _ in 0..TRIALS {
        let version = Cell::new(0);
        let client = layer.layer(service_fn(|()| update(&version, &writes)));
        let clients = (0..CLIENTS).map(|_| client.clone().oneshot(()));
        FuturesUnordered::from_iter(clients).count().await;
        assert_eq!(version.get(), CLIENTS);
    }

    let writes = f64::from(writes.get()) / f64::from(TRIALS);
    let ticks = start.elapsed().div_duration_f64(TRIALS * TICK);
    println!("{writes:.0} writes in {ticks:.0} ms");
    assert!((writes / EXPECTED_WRITES - 1.0).abs() < 0.05, "{writes}");
    assert!((ticks / EXPECTED_TICKS - 1.0).abs() < 0.05, "{ticks}");
}
