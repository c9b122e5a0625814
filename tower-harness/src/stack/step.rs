//! What a durable run adds to a write's stack, and the ways in that its rollback uses.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_idempotent::Idempotent;

use super::{Stacks, Stage, stage::StageLayer};
use crate::{
    Invocation, ToolOutput,
    tool::{Payload, Spec},
};

/// What is stored of a call before it is sent. The rest of it may hold credentials.
#[derive(Serialize, Deserialize)]
pub(crate) struct NotedCall {
    pub(crate) arguments: Value,
    pub(crate) id: Option<String>,
    pub(crate) sequence: Option<u64>,
    pub(crate) step: Option<u64>,
    /// The undo that the policy then had, so that another policy cannot pass over it.
    pub(crate) undo: Option<String>,
}

impl NotedCall {
    pub(crate) fn step_of(noted: &Value) -> Option<u64> {
        noted["step"].as_u64()
    }
}

/// How a rollback reaches one tool.
pub(crate) struct Reversal {
    /// Ends a step's doubt.
    pub(crate) claim: Idempotent<Stage, Invocation, ToolOutput>,
    pub(crate) payload: Payload,
    /// The tool that undoes it, behind that tool's gate and a claim.
    pub(crate) undo: Option<(Arc<Spec>, Stage)>,
}

/// Sends a durable run's call only once the run has noted and admitted it.
pub(super) fn saga_step(tool: &Arc<Spec>) -> StageLayer {
    let tool = tool.clone();
    StageLayer::from_fn(move |call, next| {
        let (context, next) = (&call.parts.context, next.clone());
        let noted = json!(NotedCall {
            arguments: call.arguments().clone(),
            id: context.id.clone(),
            sequence: context.sequence,
            step: context.step,
            undo: tool.policy.undo.clone(),
        });
        async move {
            if let (Some(run), Some(step), Some(key)) =
                (&call.parts.run, call.parts.context.step, call.key)
                && let Some(saga) = &run.saga
            {
                run.end_wait(step);
                saga.admit(&key.record_id(), noted).await?;
            }
            next.send(call).await
        }
    })
}

impl Stacks<'_> {
    pub(super) fn reversal(&self, tool: &Arc<Spec>) -> Reversal {
        let undo = tool
            .policy
            .undo
            .as_deref()
            .map(|name| &self.senders[name].spec);
        Reversal {
            claim: ServiceBuilder::new()
                .layer(self.idempotent(tool))
                .service(self.attempts(tool)),
            payload: self.senders[&tool.name].payload,
            undo: undo.map(|undo| (undo.clone(), self.undo(undo))),
        }
    }
}
