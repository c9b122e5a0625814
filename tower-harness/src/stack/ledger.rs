//! The layers that let each action through once.

use std::{error::Error, sync::Arc};

use serde_json::Value;
use tokio::time::Instant;
use tower::service_fn;
use tower_idempotent::{IdempotentLayer, Mismatch, Recovery, Replayed, until};

use super::{
    Stacks,
    stage::StageLayer,
    status_check::StatusCheck,
    time::{deadline, time_limit},
};
use crate::{Effect, Failure, Invocation, ToolOutput, policy::Scope, tool::Spec};

/// Refuses a call that does not say which action it is, and reads the recipes that find its record.
pub(super) fn identity(tool: &Arc<Spec>) -> StageLayer {
    let Some(keys) = tool.keys.clone() else {
        return StageLayer::none();
    };
    let tool = tool.clone();
    StageLayer::from_fn(move |call, next| {
        let (tool, keys, next) = (tool.clone(), keys.clone(), next.clone());
        async move {
            keys.check(call.arguments())?;
            // The claim would notice a new recipe, but only after a person had been asked.
            if tool.is_gated() || !keys.is_ready() {
                until(deadline(&call, tool.policy.time_budget()), keys.refresh()).await?;
            }
            next.send(call)
                .await
                .map_err(|failure| explain(&tool, failure))
        }
    })
}

/// Limits the whole of a write, with its waits and its recovery.
pub(super) fn time_to_recover(tool: &Spec) -> StageLayer {
    time_limit(tool.policy.time_with_recovery())
}

/// A conflict in the identity itself is between two spellings.
fn explain(tool: &Spec, failure: Failure) -> Failure {
    let Some(Mismatch(fields)) = failure.source().and_then(|source| source.downcast_ref()) else {
        return failure;
    };
    let respelled: Vec<_> = fields
        .iter()
        .filter(|name| tool.recipe.is_identity(name))
        .collect();
    if respelled.is_empty() {
        return failure;
    }
    let message = format!("{}, which may be only another spelling", failure.message());
    let step = format!(
        "This call was not sent. If you mean that action, write it as you did then. If it is another, \
         tell the user that the tool's policy needs `exact = {respelled:?}`."
    );
    failure.with_message(message).with_next_step(step)
}

impl Stacks<'_> {
    /// Answers from the ledger before the gate. With no gate, the claim is the look-up.
    pub(super) fn ledger_look_up(&self, tool: &Arc<Spec>) -> StageLayer {
        let (budget, whole) = (tool.policy.time_budget(), tool.policy.time_with_recovery());
        let layer = self.idempotent(tool).replay_layer();
        let layer = layer
            .deadlines(move |call| [deadline(call, budget), Instant::now().checked_add(whole)]);
        StageLayer::new(layer).when(tool.is_gated())
    }

    /// Records the action. After a gate, its time starts here.
    pub(super) fn ledger_claim(&self, tool: &Arc<Spec>) -> StageLayer {
        time_to_recover(tool).around(StageLayer::new(self.idempotent(tool)))
    }

    /// The ledger's layer, with the tool's ways of ending a doubt.
    pub(super) fn idempotent(&self, tool: &Arc<Spec>) -> IdempotentLayer<Invocation, ToolOutput> {
        let policy = &tool.policy;
        // Only the arguments are stored, since the rest of a call may hold credentials.
        let mut recovery = Recovery::saving_json(Invocation::arguments, Invocation::with_arguments)
            .settling_time(policy.settle_after)
            .one_send_a_call();
        // With a fallback, the doubt may be about another downstream, which has not seen the key.
        if policy.effect_of_retry() == Effect::Idempotent && policy.fallback.is_empty() {
            recovery = recovery.resend_within(policy.key_lifetime);
        }
        if let Some(checker) = &policy.status_check {
            let check = StatusCheck::new(tool, &self.senders[checker.as_str()]);
            recovery = recovery
                .checks_by_key(check.takes_key())
                .status_check(service_fn(move |inquiry| check.ask(inquiry)));
        }
        let (described, marked) = (tool.clone(), tool.clone());
        let layer = IdempotentLayer::new(self.shared.ledger.clone(), move |call| {
            described.intent(call)
        })
        .with_key(|call: &mut Invocation, key| call.key = Some(key))
        .on_replay(move |output, replayed| mark_replay(&marked, output, replayed))
        .recover(recovery);
        match tool.keys.clone() {
            Some(keys) => layer.recipes(move || {
                let keys = keys.clone();
                Box::pin(async move { keys.refresh().await })
            }),
            None => layer,
        }
    }

    /// Lets the writes with `scope = "call"` that ended in an error be tried again after a success.
    pub(super) fn note_success(&self, tool: &Spec) -> StageLayer {
        let (ledger, repeats) = (self.shared.ledger.clone(), tool.policy.scope == Scope::Call);
        let layer = StageLayer::from_fn(move |call, next| {
            let (ledger, sent) = (ledger.clone(), next.send(call.clone()));
            async move {
                let output = sent.await?;
                // The ledger has noted such a success itself.
                let has_left = call.parts.context.is_withdrawn.as_ref();
                let is_unread = repeats && has_left.is_some_and(|has_left| has_left());
                if !output.is_replay()
                    && !is_unread
                    && let Err(error) = ledger.note_success(call.caller(), call.run()).await
                {
                    tracing::debug!(%error, "a success was not noted, so earlier errors still hold");
                }
                Ok(output)
            }
        });
        let mut tools = self.shared.policy.tools.values();
        layer.when(tools.any(|tool| tool.scope == Scope::Call))
    }

    /// Lets a call that has no record of its own reopen other tools' actions.
    pub(super) fn reopening(&self, tool: &Arc<Spec>) -> StageLayer {
        let (reopens, tool, ledger) = (
            tool.reopens_others(),
            tool.clone(),
            self.shared.ledger.clone(),
        );
        let layer = StageLayer::from_fn(move |call, next| {
            let (intent, ledger, next) = (tool.intent(&call), ledger.clone(), next.clone());
            let limit = deadline(&call, tool.policy.time_budget());
            async move {
                let reopening = until(limit, ledger.begin_unrecorded(&intent)).await?;
                let outcome = next.send(call).await;
                reopening
                    .end(outcome.as_ref().map(drop).map_err(Failure::class))
                    .await;
                outcome
            }
        });
        layer.when(reopens)
    }
}

fn mark_replay(tool: &Spec, output: &mut ToolOutput, replayed: &Replayed<'_>) {
    output.replayed = true;
    let change = replayed
        .change()
        .map(|change| serde_json::from_str(change.get()));
    if let Some(Ok(mut edit)) = change {
        if let (true, Value::Object(fields)) = (replayed.has_other_words(), &mut edit) {
            fields.retain(|name, _| !tool.policy.free_text.contains(name));
        }
        output.edit = Some(Arc::new(edit));
    }
}
