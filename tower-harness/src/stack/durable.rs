//! What a durable run adds to a write's stack, and the ways in that its rollback uses.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_idempotent::Ledger;

use super::{Assembler, Claim, Stage};
use crate::{Invocation, spec::Spec, tool::Payload};

/// What is stored of a call before it is sent. The rest of it may hold credentials.
#[derive(Serialize, Deserialize)]
pub(crate) struct Noted {
    pub(crate) arguments: Value,
    pub(crate) id: Option<String>,
    pub(crate) sequence: Option<u64>,
    pub(crate) step: Option<u64>,
    /// The undo that the policy then had, so that another policy cannot pass over it.
    pub(crate) undo: Option<String>,
}

/// How a rollback reaches one tool.
pub(crate) struct Reversal {
    pub(crate) claim: Claim,
    pub(crate) payload: Payload,
    /// The tool that undoes it, behind that tool's gate and a claim.
    pub(crate) undo: Option<(Arc<Spec>, Stage)>,
}

impl Assembler<'_> {
    pub(super) fn reversal(&self, spec: &Spec, claim: Claim) -> Reversal {
        let undo = spec.policy.undo.as_deref().map(|name| {
            let undo = &self.senders[name];
            let claim = self.claim(undo.stage.clone(), &undo.spec);
            (undo.spec.clone(), self.once_approved(claim, &undo.spec))
        });
        Reversal {
            claim,
            payload: self.senders[&spec.name].payload,
            undo,
        }
    }
}

impl Stage {
    /// Sends a durable run's call only once the run has noted and admitted it.
    pub(super) fn journaled(self, spec: &Arc<Spec>, ledger: &Ledger) -> Self {
        let (spec, ledger) = (spec.clone(), ledger.clone());
        Self::from_boxed_fn(move |call| {
            let Some(saga) = call.parts.run.as_ref().and_then(|run| run.saga.clone()) else {
                return self.send(call);
            };
            let (record, stage) = (ledger.id_of(spec.intent(&call)), self.clone());
            let context = &call.parts.context;
            let noted = json!(Noted {
                arguments: call.arguments().clone(),
                id: context.id.clone(),
                sequence: context.sequence,
                step: context.step,
                undo: spec.policy.undo.clone(),
            });
            async move {
                let record = record?;
                tower_deadline::within(saga.admit(&record, noted)).await??;
                stage.send(call).await
            }
            .boxed()
        })
    }

    /// Sends a durable run's calls to `durable` instead.
    pub(super) fn unless_durable(self, durable: Self) -> Self {
        Self::from_boxed_fn(move |call: Invocation| match call.parts.context.step {
            Some(_) => durable.send(call),
            None => self.send(call),
        })
    }
}
