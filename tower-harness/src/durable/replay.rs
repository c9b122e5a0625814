//! A durable run's calls, each of which is a checkpoint.

use futures_util::{FutureExt, TryFutureExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tower_classify::Fingerprint;
use tower_saga::Saga;

use crate::{
    Failure, Run, ToolCall, ToolOutput,
    call::{Arguments, CallFuture},
};

/// An output just as the model saw it. With one note more or less, its next request would differ.
#[derive(Serialize, Deserialize)]
struct Seen {
    output: ToolOutput,
    replayed: bool,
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
        let (run, owner) = (self.clone(), saga.clone());
        let start = move |step: u128| {
            call.context.step = Some(step as u64);
            let rules = run.harness.policy().tools.get(&call.name);
            let reopenable = rules
                .is_some_and(|it| !it.reopened_by.is_empty())
                .then(|| call.name.clone());
            let outcome = run.harness.dispatch(call, Some(run.state));
            let outcome = match reopenable {
                Some(tool) => async move { owner.keeping_tries(&tool, outcome).await }.boxed(),
                None => outcome,
            };
            outcome.map_ok(|output| Seen {
                replayed: output.replayed,
                output,
            })
        };
        saga.checkpoint_with(&name, start)
            .map_ok(|Seen { output, replayed }| ToolOutput { replayed, ..output })
            .boxed()
    }
}
