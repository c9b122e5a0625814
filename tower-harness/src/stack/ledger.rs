//! The layers that let each action through once.

use std::{future::ready, sync::Arc};

use futures_util::{FutureExt, TryFutureExt};
use tokio::time::Instant;
use tower::service_fn;
use tower_idempotent::{IdempotentLayer, Intent, Recovery, Replayed};

use super::{
    Stacks,
    stage::StageLayer,
    status_check::StatusCheck,
    time::{deadline, time_limit},
};
use crate::{Effect, Invocation, ToolOutput, identity::owned_by, tool::Spec};

/// Refuses a call that does not say which action it is.
pub(super) fn identity(tool: &Spec) -> StageLayer {
    let Some(roles) = tool.roles.clone() else {
        return StageLayer::none();
    };
    StageLayer::from_fn(move |call, next| match roles.check(call.arguments()) {
        Ok(()) => next.send(call).left_future(),
        Err(failure) => ready(Err(failure)).right_future(),
    })
}

impl Stacks<'_> {
    /// Answers from the ledger before the gate. With no gate, the claim is the look-up.
    pub(super) fn ledger_look_up(&self, tool: &Arc<Spec>) -> StageLayer {
        let budget = tool.policy.time_budget();
        let layer = self.idempotent(tool).replay_layer();
        let layer = layer.deadlines(move |call| {
            [
                deadline(call, budget),
                Instant::now().checked_add(budget.saturating_mul(2)),
            ]
        });
        StageLayer::new(layer).when(tool.is_gated())
    }

    /// Records the action, and gives it its time for attempts and as long again for recovery.
    pub(super) fn ledger_claim(&self, tool: &Arc<Spec>) -> StageLayer {
        time_limit(tool.policy.time_budget().saturating_mul(2))
            .around(StageLayer::new(self.idempotent(tool)))
    }

    /// The ledger's layer, with the tool's ways of ending a doubt.
    pub(super) fn idempotent(&self, tool: &Arc<Spec>) -> IdempotentLayer<Invocation, ToolOutput> {
        let policy = &tool.policy;
        // Only the arguments are stored, since the rest of a call may hold credentials.
        let mut recovery = Recovery::saving_json(Invocation::arguments, Invocation::with_arguments)
            .settling_time(policy.settle_after);
        // With a fallback, the doubt may be about another downstream, which has not seen the key.
        if policy.effect_of_retry() == Effect::Idempotent && policy.fallback.is_empty() {
            recovery = recovery.resend_within(policy.key_lifetime);
        }
        if let Some(checker) = &policy.status_check {
            let check = StatusCheck::new(tool, &self.senders[checker.as_str()]);
            recovery = recovery.status_check(service_fn(move |inquiry| check.ask(inquiry)));
        }
        let tool = tool.clone();
        IdempotentLayer::new(self.shared.ledger.clone(), move |call| tool.intent(call))
            .with_key(|call: &mut Invocation, key| call.key = Some(key))
            .on_replay(mark_replay)
            .recover(recovery)
    }

    /// Reopens other tools' actions after the success of a call that has no record of its own.
    pub(super) fn reopening(&self, tool: &Spec) -> StageLayer {
        let mut others = self.shared.policy.tools.values();
        let reopens = others.any(|other| other.reopened_by.contains(&tool.definition.name));
        let ledger = self.shared.ledger.clone();
        let layer = StageLayer::from_fn(move |call, next| {
            let intent = owned_by(Intent::new(call.parts.name.clone()), &call);
            let ledger = ledger.clone();
            next.send(call).and_then(async move |output| {
                if let Err(error) = ledger.reopen_after(&intent).await {
                    tracing::warn!(%error, "a success could not reopen the actions that it reverses");
                }
                Ok(output)
            })
        });
        layer.when(reopens)
    }
}

fn mark_replay(output: &mut ToolOutput, replayed: &Replayed<'_>) {
    output.replayed = true;
    if let Some(change) = replayed.change() {
        output.edit = serde_json::from_str(change.get()).ok();
    }
}
