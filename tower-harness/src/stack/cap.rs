//! `max_calls` for a write that has no record. The ledger counts the others as it claims them.

use std::sync::Arc;

use tower_idempotent::until;

use super::{Stacks, stage::StageLayer, time::deadline};
use crate::tool::Spec;

impl Stacks<'_> {
    /// Refuses a call that has no place left, before a person is asked about it.
    pub(super) fn check_cap(&self, tool: &Arc<Spec>) -> StageLayer {
        let is_needed = tool.policy.max_calls.is_some() && tool.is_gated();
        let (tool, ledger) = (tool.clone(), self.shared.ledger.clone());
        let layer = StageLayer::from_fn(move |call, next| {
            let (intent, ledger, next) = (tool.intent(&call), ledger.clone(), next.clone());
            let limit = deadline(&call, tool.policy.time_budget());
            async move {
                until(limit, ledger.check_cap(&intent)).await?;
                next.send(call).await
            }
        });
        layer.when(is_needed)
    }

    pub(super) fn count_call(&self, tool: &Arc<Spec>) -> StageLayer {
        let is_needed = tool.policy.max_calls.is_some();
        let (tool, ledger) = (tool.clone(), self.shared.ledger.clone());
        let layer = StageLayer::from_fn(move |call, next| {
            let (intent, ledger, next) = (tool.intent(&call), ledger.clone(), next.clone());
            let limit = deadline(&call, tool.policy.time_budget());
            async move {
                let send = async { next.send(call).await };
                ledger.within_cap(&intent, limit, send).await
            }
        });
        layer.when(is_needed)
    }
}
