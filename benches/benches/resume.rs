//! Resuming must take time in proportion to the steps: 10,000 at most 15 times as long as 1,000.

use std::time::Instant;

use benches::Comparison;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::Failure;
use tower_idempotent::Ledger;
use tower_saga::{OnFailure, Sagas, StepLayer, Workflow};
use tower_state_store::{MemoryStore, SqliteStore, Store};

fn main() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    compare(&runtime, "memory", |_| MemoryStore::new());
    let folder = tempfile::tempdir().unwrap();
    compare(&runtime, "SQLite", |steps| {
        let path = folder.path().join(format!("{steps}.db"));
        runtime.block_on(SqliteStore::open(path)).unwrap()
    });
}

fn compare<S: Store>(runtime: &Runtime, name: &str, store: impl Fn(u32) -> S) {
    let work = format!("resume 10,000 steps, {name}");
    if !Comparison::is_selected(&work) {
        return;
    }
    let timed = |steps| {
        let resume = suspended(runtime, store(steps), steps);
        move |repeats| {
            let started = Instant::now();
            (0..repeats).for_each(|_| resume());
            started.elapsed()
        }
    };
    let (long, short) = (timed(10_000), timed(1000));
    Comparison::new(work, long)
        .against("15 times 1,000 steps", 1.0, |repeats| short(repeats) * 15)
        .run();
}

/// Leaves a run suspended after `steps`. The closure takes it up, replays them in turn, and reports.
fn suspended(runtime: &Runtime, store: impl Store, steps: u32) -> impl Fn() {
    let sagas = Sagas::new(Ledger::new(store));
    let step = StepLayer::new(&sagas, "step", |number: &u32, intent| {
        intent.in_run("run").identity(number)
    })
    .on_replay(|replayed: &mut bool, _| *replayed = true)
    .layer(service_fn(async |_: u32| Ok::<_, Failure>(false)));
    let workflow = Workflow::new(&sagas, OnFailure::Resume).step_without_undo(&step);
    let go = move |first: bool| {
        let numbers = Vec::from_iter(0..steps);
        let body = async |_| {
            // The first go is only set-up, so it commits its steps in groups.
            for group in numbers.chunks(if first { 100 } else { 1 }) {
                let calls = group.iter().map(|&number| step.clone().oneshot(number));
                assert!(!try_join_all(calls).await?.contains(&first));
            }
            Err::<(), _>(Failure::retryable("not yet"))
        };
        let outcome = runtime.block_on(workflow.run("run", body)).unwrap();
        assert_eq!(outcome.result.unwrap_err().message(), "not yet");
        assert_eq!(outcome.report.steps.len(), steps as usize);
    };
    go(true);
    move || go(false)
}
