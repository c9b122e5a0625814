//! Keeps several workers running, and kills them at random.
//!
//! `TEST_KILLS` sets the number of kills. `TEST_SEED` sets the seed of the choices, though not of
//! the operating system's timing.

use std::{env, time::Duration};

use fastrand::Rng;
use tokio::{process::Child, time::sleep};

use super::{eventually, worker};

const WORKERS: usize = 4;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

pub(super) fn seed() -> u64 {
    setting("TEST_SEED", 1)
}

pub(super) fn start_workers(arguments: &[&str]) -> [Child; WORKERS] {
    [(); WORKERS].map(|()| worker(arguments).spawn().unwrap())
}

/// Kills a worker after every ten `effects` or so, and all of them in the end. Gives the number of
/// the former.
pub(super) async fn kill_at_random(
    arguments: &[&str],
    effects: impl Fn() -> usize,
    before_kill: impl AsyncFn(u64),
) -> u64 {
    let (kills, mut random) = (setting("TEST_KILLS", 20), Rng::with_seed(seed()));
    let mut workers = start_workers(arguments);
    for count in 0..kills {
        before_kill(count).await;
        let before = effects();
        eventually("the workers are busy", async || effects() >= before + 10).await;
        sleep(Duration::from_millis(random.u64(0..100))).await;
        let victim = &mut workers[random.usize(..WORKERS)];
        kill(victim).await;
        *victim = worker(arguments).spawn().unwrap();
    }
    for victim in &mut workers {
        kill(victim).await;
    }
    kills
}

async fn kill(worker: &mut Child) {
    assert_eq!(worker.try_wait().unwrap(), None, "a worker ended by itself");
    worker.kill().await.unwrap();
}
