//! A durable run's calls, each of which is a checkpoint.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, TryFutureExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_idempotent::until;
use tower_saga::Saga;

use crate::{
    Effect, Failure, Run, ToolCall, ToolOutput,
    call::{Arguments, CallFuture},
    policy::Risk,
    stack::NotedCall,
};

const LEAST_TO_REPLAY: Duration = Duration::from_secs(1);

/// An output just as the model saw it. With one note more or less, its next request would differ.
#[derive(Serialize, Deserialize)]
struct Seen {
    output: ToolOutput,
    replayed: bool,
}

impl Seen {
    /// What a step gave in an earlier go, which ended before it had stored the step's checkpoint.
    async fn earlier(saga: &Saga, step: u64) -> Result<Option<Self>, Failure> {
        let earlier = saga.earlier_result(step, NotedCall::step_of).await?;
        Ok(earlier.and_then(|(result, change)| {
            let output = ToolOutput {
                edit: change.map(Arc::new),
                ..serde_json::from_value(result).ok()?
            };
            Some(Self {
                output,
                replayed: true,
            })
        }))
    }
}

impl Run {
    /// Does `work` once in a [durable](crate::Workflow) run, and replays its outcome after that. In
    /// any other run it just does the work.
    ///
    /// Use it for what would differ next time, such as the date in a prompt, and for a model that
    /// you call and [`charge`](Self::charge) yourself. Make no tool call inside `work`.
    pub fn checkpoint<T, Fut>(
        &self,
        name: &str,
        work: Fut,
    ) -> impl Future<Output = Result<T, Failure>> + use<T, Fut>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Failure>>,
    {
        match &self.state.saga {
            Some(saga) => saga.checkpoint(name, work).left_future(),
            None => work.right_future(),
        }
    }

    pub(crate) fn replay_or_dispatch(&self, saga: &Saga, mut call: ToolCall) -> CallFuture {
        let arguments = match &call.arguments {
            Arguments::Parsed(value) => Fingerprint::of(&("parsed", value)),
            Arguments::Text(text) => Fingerprint::of(&("text", text)),
            Arguments::Unusable(reason) => Fingerprint::of(&("unusable", reason)),
        };
        // Arguments too deep for a fingerprint are all refused alike.
        let name = (
            "tool",
            call.name.clone(),
            arguments.ok(),
            call.context.sequence,
        );
        let rules = self.harness.policy().for_tool(&call.name);
        let can_reopen = !rules.reopened_by.is_empty();
        let is_write = rules.effect != Effect::Read;
        let is_timed = is_write && rules.highest_risk() == Risk::Auto;
        // A run with no time left still replays.
        let limit = self.deadline().max(Instant::now() + LEAST_TO_REPLAY);
        let limit = Instant::now()
            .checked_add(rules.time_with_recovery())
            .map_or(limit, |own| own.min(limit));

        self.state.setbacks.go_on();
        let (Self { harness, state }, owner) = (self.clone(), saga.clone());
        let start = async move |step: u128| {
            let (step, tool) = (step as u64, call.name.clone());
            if is_write && let Some(seen) = until(Some(limit), Seen::earlier(&owner, step)).await? {
                state.end_wait(step);
                return Ok(seen);
            }
            call.context.step = Some(step);
            let began = Instant::now();
            let sent = until(
                is_timed.then_some(limit),
                harness.dispatch(call, Some(state.clone())),
            );
            let outcome = match can_reopen {
                true => owner.keeping_tries(&tool, Some(limit), sent).await,
                false => sent.await,
            };
            if let Err(failure) = &outcome {
                state.setbacks.note(step, &tool, began, failure);
            }
            match &outcome {
                Err(failure) if failure.awaits_person() => {
                    drop(state.progress().waits.lock().insert(step, tool))
                }
                _ => state.end_wait(step),
            }
            outcome.map(|output| Seen {
                replayed: output.replayed,
                output,
            })
        };
        saga.checkpoint_with(&name, Some(limit), start)
            .map_ok(|Seen { output, replayed }| ToolOutput { replayed, ..output })
            .boxed()
    }
}
