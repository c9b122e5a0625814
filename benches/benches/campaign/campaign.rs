//! Plays runs through a stack, on the paused clock.

use std::{
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use tokio::{runtime, time::sleep};

use crate::{
    faults::Faults,
    model::{Account, Turn},
    person,
    process::World,
    script::{Safety, Step},
    stack::{Caller, Stack},
    tally::{Story, Tally},
};

/// Of this many runs in a row, those with the same `Safety` share a store and a process.
const BATCH: u64 = 150;
/// Longer than any request stays on its way.
const DRAIN: Duration = Duration::from_mins(3);

#[derive(Clone, Copy)]
pub(crate) struct Campaign {
    pub(crate) seed: u64,
    pub(crate) runs: u64,
    pub(crate) fault_rate: f64,
}

impl Campaign {
    /// Plays the third of the runs whose writes have this `safety`. Threads do not change the result.
    pub(crate) fn play(self, stack: Stack, safety: Safety) -> Tally {
        let next = AtomicU64::new(0);
        let work = || {
            let mut tally = Tally::default();
            while let first = next.fetch_add(BATCH, Relaxed) + safety as u64
                && first < self.runs
            {
                tally += simulate(self.seed ^ first, self.batch(stack, safety, first));
            }
            tally
        };
        let mut tally = Tally::default();
        thread::scope(|scope| {
            let threads = thread::available_parallelism().map_or(1, NonZero::get);
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            for worker in workers {
                tally += worker.join().expect("a run panicked");
            }
        });
        tally
    }

    async fn batch(self, stack: Stack, safety: Safety, first: u64) -> Tally {
        let world = World::new(safety, Faults::at_rate(self.seed, self.fault_rate), first);
        let mut caller = Caller::start(stack, &world).await;
        if caller.is_harness() {
            tokio::spawn(person::review(world.clone(), self.seed));
        }
        let mut stories = Vec::new();
        for run in (first..self.runs.min(first + BATCH)).step_by(Safety::ALL.len()) {
            if !caller.is_harness() {
                // A breaker that reads the real clock would stay open through many simulated runs.
                caller = Caller::start(stack, &world).await;
            }
            stories.push(self.run(&mut caller, run).await);
        }
        sleep(DRAIN).await;
        let mut tally = Tally::default();
        for story in &stories {
            tally += Tally::of(story, &world.downstream);
        }
        tally
    }

    async fn run(self, caller: &mut Caller, run: u64) -> Story {
        let mut steps = Vec::new();
        for step in Step::all_of_run(self.seed, run) {
            let account = Turn {
                caller,
                run,
                step,
                account: Account::default(),
            }
            .take()
            .await;
            let is_stuck = account.is_stuck;
            steps.push((step, account));
            if is_stuck {
                break;
            }
        }
        let reported = caller.finish(run).await;
        Story { steps, reported }
    }
}

/// Runs `work` on a paused clock, with the layers' jitter seeded.
pub(crate) fn simulate<T>(seed: u64, work: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let runtime = runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime
        .expect("a runtime without I/O can be built")
        .block_on(work)
}
