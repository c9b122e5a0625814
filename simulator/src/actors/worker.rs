//! Sagas with a name, which a worker takes up.
//!
//! A worker looks at the store twice a second, which would be slow over the days of a story. So it
//! works in shifts, and much happens while none is up.

use std::{mem, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;
use tower_harness::{Failure, NamedWorkflow, Run, RunReport, RunStatus, saga::RunRecord};

use super::{
    Actor,
    calling::within_patience,
    operator,
    saga::{Body, Saga, is_hopeless, progress},
};
use crate::{
    history::At,
    world::{Process, World},
};

/// The time in which the manual says that a worker takes up any run that is due.
const PROMISED: Duration = Duration::from_secs(10);
/// Outlasts the longest backoff.
const BACKOFF: Duration = Duration::from_mins(61);

/// Takes a named saga as far as it will go in the calm. Nobody runs it again once it has begun.
pub(super) async fn finish(actor: &mut Actor, saga: &Saga) {
    let (world, mut idle_rounds) = (actor.world.clone(), 0);
    for _ in 0..30 {
        let before = progress(&world);
        match saga.listed(&world).await {
            // Its user was told that it had not begun, or wants the result of a go that nobody saw.
            None => _ = saga.go(actor, false).await,
            Some(run) if matches!(run.status, RunStatus::Finished | RunStatus::RolledBack) => {
                saga.go(actor, false).await;
            }
            Some(run) => {
                if !run.status.is_reversed() && saga.last_code(&world).is_some_and(is_hopeless) {
                    saga.go(actor, true).await;
                } else if run.retry_at.is_none() {
                    // A step or an undo was refused, and a person has mended the cause. A run that
                    // awaits a decision or a doubt has a `retry_at`, so lost news is not covered up.
                    let woken = world.office().await.sagas().wake(&run).await;
                    woken.expect("the people's store works");
                }
                saga.shift(actor, PROMISED).await;
            }
        }
        if saga.has_ended(actor) {
            return;
        }
        operator::settle_all(actor).await;
        idle_rounds = (idle_rounds + 1) * u32::from(progress(&world) == before);
        match idle_rounds {
            0 | 1 => {}
            6 => return,
            _ => sleep(BACKOFF).await,
        }
    }
}

/// The goes of one shift.
struct Shift {
    saga: Saga,
    world: Arc<World>,
    /// When the last go ended, or the shift began.
    since: Mutex<At>,
    body: Arc<Mutex<Body>>,
}

impl Shift {
    fn note(&self, outcome: Option<Result<RunReport, Failure>>, crashed: bool) {
        let (mut since, body) = (self.since.lock(), mem::take(&mut *self.body.lock()));
        *since = (self.saga).note_go(&self.world, *since, false, crashed, body, outcome);
    }
}

impl Saga {
    pub(super) fn named(
        &self,
        world: &Arc<World>,
        process: &Process,
        body: &Arc<Mutex<Body>>,
    ) -> NamedWorkflow<(), ()> {
        let shared = Arc::new((self.clone(), world.clone(), process.clone(), body.clone()));
        let play = move |run: Run, ()| {
            let shared = shared.clone();
            async move {
                let (saga, world, process, body) = &*shared;
                saga.play(world, process, run, body).await
            }
        };
        // With a name of its own, each shift is about one saga. They all share the workers' events.
        let workflow = process.harness.workflow(self.on_failure);
        workflow.named(&self.owner.to_string(), play)
    }

    pub(super) async fn listed(&self, world: &Arc<World>) -> Option<RunRecord> {
        let report = world.office().await.sagas().report(self.id()).await;
        Some(report.expect("the people's store works")?.run)
    }

    /// Has a worker up for `time`, and then until its go has ended.
    pub(super) async fn shift(&self, actor: &mut Actor, time: Duration) {
        let (world, process) = (actor.world.clone(), actor.process().await);
        let began =
            world.tell(|| format!("a worker for {} starts on {}", self.owner, process.life));
        let shift = Arc::new(Shift {
            saga: self.clone(),
            world: world.clone(),
            since: Mutex::new(began),
            body: Arc::default(),
        });
        let (noted, life) = (shift.clone(), process.life.clone());
        let named = self.named(&world, &process, &shift.body);
        let worker = named.start_worker_with(move |_, outcome| {
            if !life.has_ended() {
                noted.note(Some(Ok(outcome.report)), false);
            }
        });
        let work = async {
            let worker = worker.expect("the harness has a store");
            sleep(time).await;
            worker.stop().await;
        };
        let crashed = process
            .life
            .run(within_patience(&world, work))
            .await
            .is_none();
        // After a fault of the store, a go may have come to nothing that the worker tells of.
        let since = *shift.since.lock();
        let last_fault = world.state().history.store_faults.last().copied();
        if crashed || last_fault.is_some_and(|(at, _)| at > since) {
            shift.note(None, crashed);
        }
    }
}
