//! Durable runs that fail, wait, resume and roll back.

use std::time::Duration;

use futures_util::future::join;
use tokio::time::sleep;
use tower_harness::{Class, Code, Failure, OnFailure, ReportedCall, RunId, RunReport, RunStatus};

use super::{
    Actor, SETTLING,
    calling::{leaving_at, within_patience},
    operator,
    script::Script,
};
use crate::{
    history::{self, At, Go, Owner, Report},
    setup::Feature,
    world::Process,
};

pub(crate) struct Saga {
    /// Its place in the history.
    number: usize,
    owner: Owner,
    on_failure: OnFailure,
    script: Script,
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
                let rolls_back = rival.dice.percent(50);
                saga.go(&mut rival, rolls_back).await;
            };
            join(saga.go(&mut actor, false), rival).await;
        } else {
            let rolls_back = actor.dice.percent(8);
            saga.go(&mut actor, rolls_back).await;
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
    let progress = || {
        let history = &world.state().history;
        history.requests.len() + history.questions.len() + history.settlements.len()
    };
    let (mut rolls_back, mut idle_rounds) = (false, 0);
    // Parallel steps that failed are tried again one at a time, so some rounds show no progress.
    for _ in 0..30 {
        let before = progress();
        let body = saga.go(actor, rolls_back).await;
        if saga.has_ended(actor) {
            return;
        }
        match body {
            Some(Code::ApprovalPending) => sleep(Duration::from_secs(5)).await,
            _ => operator::settle_all(actor).await,
        }
        let is_hopeless =
            |code: Code| code.class() == Class::Fatal || code == Code::ResultUnavailable;
        rolls_back |= body.is_some_and(is_hopeless);
        idle_rounds = if progress() == before {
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
        let script = Script::draw(actor, &owner);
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

    fn has_ended(&self, actor: &Actor) -> bool {
        let state = actor.world.state();
        let mut reports = state.history.sagas[self.number]
            .goes
            .iter()
            .flat_map(|go| &go.report);
        reports.any(|it| matches!(it.status, RunStatus::Finished | RunStatus::RolledBack))
    }

    /// Runs the saga or rolls it back, and gives the code of its body's failure.
    async fn go(&self, actor: &mut Actor, is_rollback: bool) -> Option<Code> {
        let (world, process, owner) = (actor.world.clone(), actor.process().await, &self.owner);
        let verb = if is_rollback { "rolled back" } else { "run" };
        let began = world.tell(|| format!("{owner} is {verb} on {}", process.life));
        let (mut body, leaves) = (None, actor.leaves(90));
        let work = Box::pin(self.drive(actor, &process, is_rollback, &mut body));
        let work = within_patience(&world, leaving_at(leaves, work));
        let outcome = process.life.run(work).await.flatten().flatten();
        let report = outcome
            .as_ref()
            .and_then(|it| it.as_ref().ok())
            .and_then(read);
        let ended: At = world.tell(|| match (&outcome, &report) {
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
            crashed: process.life.has_ended(),
            body,
            failed: matches!(outcome, Some(Err(_))),
            report,
        });
        body?.err()
    }

    async fn drive(
        &self,
        actor: &Actor,
        process: &Process,
        is_rollback: bool,
        body: &mut Option<Result<(), Code>>,
    ) -> Result<RunReport, Failure> {
        let (world, owner) = (&actor.world, &self.owner);
        let workflow = process.harness.workflow(self.on_failure);
        let id = RunId {
            caller: owner.caller.clone(),
            run: owner.run.clone().unwrap_or_default(),
        };
        if is_rollback {
            return workflow.roll_back(id).await;
        }
        let outcome = workflow.run(id, async |run| {
            run.user_input();
            let result = self.script.play(world, process, &run).await;
            let returned = result.as_ref().copied().map_err(Failure::code);
            world.tell(|| format!("the body of {owner} returns {returned:?}"));
            *body = Some(returned);
            result
        });
        Ok(outcome.await?.report)
    }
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
