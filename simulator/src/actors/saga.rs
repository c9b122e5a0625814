//! Durable runs that fail, wait, resume and roll back.

use std::{sync::Arc, time::Duration};

use futures_util::future::join;
use parking_lot::Mutex;
use tokio::time::sleep;
use tower_harness::{
    Class, Code, Failure, OnFailure, ReportedCall, Run, RunId, RunReport, RunStatus,
};

use super::{
    Actor, SETTLING,
    calling::{leaving_at, within_patience},
    operator,
    script::Script,
    worker,
};
use crate::{
    history::{self, At, Go, Owner, Report},
    setup::Feature,
    world::{Process, World},
};

/// What a saga's body returned, if it came to its end.
pub(super) type Body = Option<Result<(), Code>>;

#[derive(Clone)]
pub(crate) struct Saga {
    /// Its place in the history.
    number: usize,
    pub(super) owner: Owner,
    pub(super) on_failure: OnFailure,
    script: Arc<Script>,
}

/// Has a few goes at a new saga, and gives it back unless it has ended.
pub(crate) async fn begin(mut actor: Actor) -> Option<Saga> {
    let saga = Saga::draw(&mut actor);
    for _ in 0..actor.dice.pick(&[1, 2, 3, 4, 7]) {
        actor.pause().await;
        if actor.does(Feature::Parallel, 15) {
            let mut rival = actor.fork();
            let rival = async {
                sleep(Duration::from_millis(rival.dice.pick(&[0, 3, 9, 2000]))).await;
                match rival.dice.percent(50) {
                    true => _ = saga.go(&mut rival, true).await,
                    false => saga.go_on(&mut rival).await,
                }
            };
            join(saga.go_on(&mut actor), rival).await;
        } else if actor.dice.percent(8) {
            saga.go(&mut actor, true).await;
        } else {
            saga.go_on(&mut actor).await;
        }
        if saga.has_ended(&actor) {
            return None;
        }
    }
    Some(saga)
}

/// Takes a saga as far as it will go in the calm.
pub(crate) async fn finish(actor: &mut Actor, saga: &Saga) {
    let world = actor.world.clone();
    if world.setup.has(Feature::Workers) {
        return worker::finish(actor, saga).await;
    }
    let (mut rolls_back, mut idle_rounds) = (false, 0);
    // Parallel steps that failed are tried again one at a time, so some rounds show no progress.
    for _ in 0..30 {
        let before = progress(&world);
        let body = saga.go(actor, rolls_back).await;
        if saga.has_ended(actor) {
            return;
        }
        match body {
            Some(Code::ApprovalPending) => sleep(Duration::from_secs(5)).await,
            _ => operator::settle_all(actor).await,
        }
        rolls_back |= body.is_some_and(is_hopeless);
        idle_rounds = if progress(&world) == before {
            idle_rounds + 1
        } else {
            0
        };
        if idle_rounds == if body.is_some() { 5 } else { 2 } {
            break;
        }
    }
    sleep(SETTLING).await;
    saga.go(actor, rolls_back).await;
}

impl Saga {
    fn draw(actor: &mut Actor) -> Self {
        let number = actor.world.state().history.sagas.len();
        let owner = Owner::new(actor.draw_caller(), Some(&format!("trip-{number}")));
        let script = Arc::new(Script::draw(actor, &owner));
        let on_failure = actor.dice.pick(&[OnFailure::Compensate, OnFailure::Resume]);
        let mut state = actor.world.state();
        state.tell(|| format!("{owner} is a saga that will {on_failure:?}"));
        state.history.sagas.push(history::Saga {
            owner: owner.clone(),
            compensates: on_failure == OnFailure::Compensate,
            alternatives: script.alternatives(),
            goes: Vec::new(),
        });
        Self {
            number,
            owner,
            on_failure,
            script,
        }
    }

    pub(super) fn has_ended(&self, actor: &Actor) -> bool {
        let state = actor.world.state();
        let mut reports = state.history.sagas[self.number]
            .goes
            .iter()
            .flat_map(|go| &go.report);
        reports.any(|it| matches!(it.status, RunStatus::Finished | RunStatus::RolledBack))
    }

    /// The code of the last failure of the body, unless it has since returned `Ok`.
    pub(super) fn last_code(&self, world: &World) -> Option<Code> {
        let state = world.state();
        let mut goes = state.history.sagas[self.number].goes.iter().rev();
        goes.find_map(|go| go.body)?.err()
    }

    pub(super) fn id(&self) -> RunId {
        RunId {
            caller: self.owner.caller.clone(),
            run: self.owner.run.clone().unwrap_or_default(),
        }
    }

    /// Has a worker go on with the saga if one can, or else runs it.
    async fn go_on(&self, actor: &mut Actor) {
        if actor.does(Feature::Workers, 85) && self.listed(&actor.world).await.is_some() {
            let time = actor.dice.seconds(&[1, 3, 10, 10]);
            self.shift(actor, time).await;
        } else {
            self.go(actor, false).await;
        }
    }

    /// Runs the saga or rolls it back, and gives the code of its body's failure.
    pub(super) async fn go(&self, actor: &mut Actor, is_rollback: bool) -> Option<Code> {
        let (world, process, owner) = (actor.world.clone(), actor.process().await, &self.owner);
        let verb = if is_rollback { "rolled back" } else { "run" };
        let began = world.tell(|| format!("{owner} is {verb} on {}", process.life));
        let (body, leaves) = (Arc::default(), actor.leaves(90));
        let work = Box::pin(self.drive(&world, &process, is_rollback, &body));
        let work = within_patience(&world, leaving_at(leaves, work));
        let outcome = process.life.run(work).await.flatten().flatten();
        let (crashed, body) = (process.life.has_ended(), *body.lock());
        self.note_go(&world, began, is_rollback, crashed, body, outcome);
        body?.err()
    }

    /// Writes a go that has just ended in the history, and gives that moment.
    pub(super) fn note_go(
        &self,
        world: &World,
        began: At,
        is_rollback: bool,
        crashed: bool,
        body: Body,
        outcome: Option<Result<RunReport, Failure>>,
    ) -> At {
        let owner = &self.owner;
        let report = outcome
            .as_ref()
            .and_then(|it| it.as_ref().ok())
            .and_then(read);
        let ended = world.tell(|| match (&outcome, &report) {
            (
                _,
                Some(Report {
                    status,
                    done,
                    undone,
                    undo_failed,
                    in_doubt,
                }),
            ) => format!(
                "{owner} reports {status}; by call: done {done:?}, undone {undone:?}, \
                 undo failed {undo_failed:?}, in doubt {in_doubt:?}"
            ),
            (Some(Err(failure)), _) => format!("{owner} gives no report, but {}", failure.code()),
            _ => format!("{owner} is cut off"),
        });
        world.state().history.sagas[self.number].goes.push(Go {
            is_rollback,
            began,
            ended,
            crashed,
            body,
            failed: matches!(outcome, Some(Err(_))),
            report,
        });
        ended
    }

    async fn drive(
        &self,
        world: &Arc<World>,
        process: &Process,
        is_rollback: bool,
        body: &Arc<Mutex<Body>>,
    ) -> Result<RunReport, Failure> {
        let (workflow, id) = (process.harness.workflow(self.on_failure), self.id());
        if is_rollback {
            return workflow.roll_back(id).await;
        }
        let outcome = match world.setup.has(Feature::Workers) {
            true => self.named(world, process, body).run(id, ()).await,
            false => {
                workflow
                    .run(id, |run| self.play(world, process, run, body))
                    .await
            }
        };
        Ok(outcome?.report)
    }

    pub(super) async fn play(
        &self,
        world: &World,
        process: &Process,
        run: Run,
        body: &Mutex<Body>,
    ) -> Result<(), Failure> {
        run.user_input();
        let result = self.script.play(world, process, &run).await;
        let returned = result.as_ref().copied().map_err(Failure::code);
        world.tell(|| format!("the body of {} returns {returned:?}", self.owner));
        *body.lock() = Some(returned);
        result
    }
}

pub(super) fn is_hopeless(code: Code) -> bool {
    code.class() == Class::Fatal || code == Code::ResultUnavailable
}

/// Grows with everything that brings a saga nearer to its end.
pub(super) fn progress(world: &World) -> usize {
    let history = &world.state().history;
    history.requests.len() + history.questions.len() + history.settlements.len()
}

fn read(report: &RunReport) -> Option<Report> {
    let ids = |calls: &[ReportedCall]| {
        let ids = calls
            .iter()
            .filter_map(|call| call.id.as_ref()?.parse().ok());
        ids.collect()
    };
    Some(Report {
        status: report.status?,
        done: ids(&report.done),
        undone: ids(&report.undone),
        undo_failed: ids(&report.undo_failed),
        in_doubt: ids(&report.in_doubt),
    })
}
