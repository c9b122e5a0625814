//! Counts the twenty-step runs that finish by themselves, after a crash and among faults.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    task::spawn_local,
    time::{Instant, sleep, timeout_at},
};
use tower_harness::{NamedWorkflow, OnFailure, Run, RunStatus};

use crate::{
    actors::Ask,
    compare::{Safety, WRITES, count_duplicates, setup_for},
    dice::Dice,
    history::{Action, Owner},
    setup::{Arguments, Tool},
    simulation::on_paused_clock,
    world::{Process, World},
};

const ID: &str = "monday";
/// A run writes to the store about this often.
const STORE_WRITES: usize = 100;
const PATIENCE: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub(crate) crashes: usize,
    pub(crate) duplicates: usize,
    /// The seeds of the runs that did not finish, or finished without one of their effects.
    pub(crate) unfinished: Vec<u64>,
}

/// Prints the table, and says whether 99.9% finished and nothing was done twice.
pub(crate) fn print(runs: u64) -> bool {
    println!("| Writes have | Runs | Crashes | Unfinished | Duplicates |\n|---|---|---|---|---|");
    let mut passed = true;
    for safety in [Safety::Key, Safety::StatusCheck] {
        let Counts {
            crashes,
            duplicates,
            unfinished,
        } = count(safety, runs);
        let failed = unfinished.len();
        println!("| {safety:?} | {runs} | {crashes} | {failed} | {duplicates} |");
        if failed > 0 {
            eprintln!("unfinished seeds: {unfinished:?}");
        }
        passed &= duplicates == 0 && failed as u64 * 1000 <= runs;
    }
    passed
}

pub(crate) fn count(safety: Safety, runs: u64) -> Counts {
    let mut counts = Counts::default();
    for seed in 0..runs {
        on_paused_clock(seed, run(safety, seed, &mut counts));
    }
    counts
}

async fn run(safety: Safety, seed: u64, counts: &mut Counts) {
    let mut setup = setup_for(safety);
    (setup.store_faults, setup.has_default_budgets) = (5, true);
    let mut dice = Dice::new(seed);
    let world = World::new(setup, dice.fork(), false);

    let first = world.process(0).await;
    let killer = spawn_local(kill(world.clone(), first.clone(), dice.below(STORE_WRITES)));
    let workflow = workflow(&world, &first);
    // The caller asks again only if the store refused to begin the run.
    while let Some(Err(_)) = first.life.run(workflow.run(ID, ())).await
        && world.state().history.calls.is_empty()
    {}
    let has_finished = work(&world).await;

    killer.abort();
    world.state().is_calm = true;
    counts.crashes += usize::from(first.life.has_ended());
    // Requests that are still on their way may yet make a duplicate.
    sleep(Duration::from_mins(5)).await;
    world.shut_down();
    counts.duplicates += count_duplicates(&world);
    let state = world.state();
    let effects = state
        .history
        .requests
        .iter()
        .filter(|it| it.effect.is_some());
    if !has_finished || (effects.count() as u64) < WRITES {
        counts.unfinished.push(seed);
    }
}

/// Kills the process when the store has taken so many writes since the body's first call.
async fn kill(world: Arc<World>, process: Process, writes: usize) {
    let mut seen = 0;
    while world.state().history.calls.is_empty() {
        seen = world.writes_after(seen).await;
    }
    world.writes_after(seen + writes as u32).await;
    process.life.end(&world);
}

/// Keeps a worker up until the run has finished, and says whether it did.
async fn work(world: &Arc<World>) -> bool {
    let (office, end) = (world.office().await, Instant::now() + PATIENCE);
    while Instant::now() < end {
        let report = office.sagas().report(ID).await;
        match report.expect("the people's store works").map(|it| it.run) {
            Some(run) if run.status == RunStatus::Finished => return true,
            // An idle worker would only find that nothing is due, and slow the simulation.
            Some(run) if let Some(due) = run.retry_at => {
                let now = world.state().clock.calendar();
                sleep(due.duration_since(now).unwrap_or_default()).await;
            }
            _ => {}
        }
        let (process, (ended, mut ends)) = (world.process(0).await, mpsc::unbounded_channel());
        let worker = workflow(world, &process).start_worker_with(move |_, _| {
            let _ = ended.send(());
        });
        let _worker = worker.expect("the harness has a store");
        let _ = process.life.run(timeout_at(end, ends.recv())).await;
    }
    false
}

fn workflow(world: &Arc<World>, process: &Process) -> NamedWorkflow<(), ()> {
    let shared = Arc::new((world.clone(), process.clone()));
    let body = move |run: Run, ()| {
        let shared = shared.clone();
        async move {
            let (world, process) = &*shared;
            for amount in 0..WRITES {
                let action = Action {
                    tool: Tool::Book,
                    arguments: Arguments {
                        amount,
                        note: Some(amount),
                        ..Arguments::default()
                    },
                    owner: Owner::new(None, Some(ID)),
                };
                Ask::new(action, 0)
                    .send(world, process, Some(&run))
                    .await
                    .1?;
            }
            Ok(())
        }
    };
    (process.harness.workflow(OnFailure::Resume)).named("bookings", body)
}
