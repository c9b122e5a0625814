//! Making one call, and writing down what came of it.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use tokio::time::{Instant, timeout};
use tower_harness::{Class, Failure, Run, ToolCall, ToolOutput};

use crate::{
    history::{Action, Answer, At, Call, Success},
    setup::Tool,
    world::{Process, World},
};

/// Far beyond every timeout and wait that a policy is given here.
const PATIENCE: Duration = Duration::from_hours(1);

/// A call as the model is about to make it.
#[derive(Clone)]
pub(crate) struct Ask {
    pub(crate) action: Action,
    /// Chooses among spellings that are the same.
    pub(crate) style: u64,
    pub(crate) asks_status: bool,
    pub(crate) begins_turn: bool,
    pub(crate) step: Option<usize>,
    pub(crate) deadline: Option<Duration>,
}

impl Ask {
    pub(crate) fn new(action: Action, style: u64) -> Self {
        Self {
            action,
            style,
            asks_status: false,
            begins_turn: false,
            step: None,
            deadline: None,
        }
    }

    /// Gives the call's id and its outcome. `run` is the handle of a durable run.
    pub(crate) async fn send(
        &self,
        world: &World,
        process: &Process,
        run: Option<&Run>,
    ) -> (usize, Result<ToolOutput, Failure>) {
        // A step keeps its deadline from go to go, and a short one would never let it finish.
        let deadline = self.deadline.filter(|_| !world.state().is_calm);
        let (id, call) = self.enter(world, process, deadline);
        let _end = End { world, id };
        let answer = async {
            match run {
                Some(run) => run.call(call).await,
                None => process.harness.answer(call).await,
            }
        };
        let answer = async {
            match deadline {
                Some(time) => tower_deadline::scope(Instant::now() + time, answer).await,
                None => answer.await,
            }
        };
        let outcome = within_patience(world, Box::pin(answer)).await;
        let outcome = outcome.map_or(Err(Failure::ambiguous("it hung")), |it| it.outcome);
        process.life.hang_if_ended().await;
        let answer = self.understand(world, &outcome);
        let mut state = world.state();
        state.tell(|| format!("call {id} gets {}", describe(&outcome)));
        state.history.calls[id].answer = answer;
        (id, outcome)
    }

    fn enter(
        &self,
        world: &World,
        process: &Process,
        deadline: Option<Duration>,
    ) -> (usize, ToolCall) {
        let Action {
            tool,
            arguments,
            owner,
        } = &self.action;
        let name = if self.asks_status {
            "book_status"
        } else {
            tool.name()
        };
        let text = world.setup.write(*tool, arguments, self.style);
        let mut state = world.state();
        let id = state.history.calls.len();
        let began = state.tell(|| {
            let limit = deadline.map_or(String::new(), |it| format!(" within {it:?}"));
            format!(
                "call {id}, in {owner} on {}: {name} {text}{limit}",
                process.life
            )
        });
        state.history.calls.push(Call {
            id,
            action: self.action.clone(),
            asks_status: self.asks_status,
            begins_turn: self.begins_turn,
            step: self.step,
            version: process.version,
            deadline,
            began,
            ended: At::NEVER,
            answer: Answer::None,
        });
        let mut call = ToolCall::from_text(name, text).with_id(id.to_string());
        if let Some(run) = &owner.run {
            call = call.in_run(run);
        }
        if let Some(caller) = &owner.caller {
            call = call.by_caller(caller);
        }
        (id, call)
    }

    fn understand(&self, world: &World, outcome: &Result<ToolOutput, Failure>) -> Answer {
        match outcome {
            Ok(output) if self.asks_status => Answer::Status(
                output.value()["status"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned(),
            ),
            Ok(output) => Answer::Success(success(world, self.action.tool, output)),
            Err(failure) => Answer::Failure {
                code: failure.code(),
                is_definite: failure.class() != Class::Ambiguous,
            },
        }
    }
}

pub(super) fn success(world: &World, tool: Tool, output: &ToolOutput) -> Success {
    Success {
        ticket: output.value()["ticket"].as_u64().map(|id| id as usize),
        replayed: output.is_replay(),
        degraded: output.is_degraded(),
        edited: (output.edited_arguments()).and_then(|json| world.setup.read(tool, json)),
    }
}

/// A failure's text is left out, since it may hold a random id.
fn describe(outcome: &Result<ToolOutput, Failure>) -> String {
    let output = match outcome {
        Ok(output) => output,
        Err(failure) => return format!("{} ({:?})", failure.code(), failure.class()),
    };
    let mut text = output.value().to_string();
    if output.is_replay() {
        text += ", replayed";
    }
    if output.is_degraded() {
        text += ", degraded";
    }
    if let Some(arguments) = output.edited_arguments() {
        text += &format!(", edited to {arguments}");
    }
    text
}

/// Notes the end of a call, also of one that is dropped.
struct End<'a> {
    world: &'a World,
    id: usize,
}

impl Drop for End<'_> {
    fn drop(&mut self) {
        let (id, mut state) = (self.id, self.world.state());
        state.history.calls[id].ended = match state.history.calls[id].answer {
            Answer::None => state.tell(|| format!("call {id} is dropped")),
            _ => state.clock.tick(),
        };
    }
}

pub(super) async fn within_patience<T>(world: &World, work: impl Future<Output = T>) -> Option<T> {
    let output = timeout(PATIENCE, work).await.ok();
    if output.is_none() {
        let details = format!("a call or a run gave no answer in {PATIENCE:?}");
        world
            .state()
            .history
            .mishaps
            .push(("stuck/no-answer", details));
    }
    output
}

/// Drops `work` when it has to wait for the nth time, which can be at any of its awaits.
pub(super) async fn leaving_at<T>(nth: Option<usize>, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut waits) = (pin!(work), 0);
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if Some(waits) == nth => Poll::Ready(None),
        Poll::Pending => {
            waits += 1;
            Poll::Pending
        }
    })
    .await
}
