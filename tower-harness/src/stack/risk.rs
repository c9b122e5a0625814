//! Works out what it takes for one call to run.

use std::sync::Arc;

use tower_approval::Approvals;
use tower_idempotent::until;

use super::{Stacks, approval::action, stage::StageLayer, time::deadline};
use crate::{Failure, Invocation, policy::Risk, tool::Spec};

impl Stacks<'_> {
    /// Gives each call its risk. An edit keeps it, since a reviewer has already seen the new values.
    pub(super) fn risk(&self, tool: &Arc<Spec>) -> StageLayer {
        let (tool, approvals) = (tool.clone(), self.shared.approvals.clone());
        let has_rules = tool.rules.is_some();
        let layer = StageLayer::from_fn(move |mut call, next| {
            let (tool, approvals, next) = (tool.clone(), approvals.clone(), next.clone());
            async move {
                let limit = deadline(&call, tool.policy.time_budget());
                call.risk = Some(until(limit, assess(&tool, &approvals, &call)).await?);
                next.send(call).await
            }
        });
        layer.when(has_rules)
    }
}

async fn assess(tool: &Spec, approvals: &Approvals, call: &Invocation) -> Result<Risk, Failure> {
    let mut risk = tool.risk_of(call);
    // No rewording or respelling takes a call past a request that waits, or past a denial.
    if risk < tool.policy.highest_risk() {
        let least = approvals.least_risk(action(tool, call, Risk::Review));
        let least = least.await?;
        if least > risk {
            tracing::debug!(tool = &*tool.name, %least, "a person was asked about a call that is alike");
            risk = least;
        }
    }
    if risk > tool.policy.lowest_risk() {
        approvals.note_asking(action(tool, call, risk)).await?;
    }
    if risk == Risk::Auto && tool.keys.is_some() {
        let identity = tool.recipe.action(call.arguments());
        approvals.note_unasked(&tool.name, identity).await;
    }
    Ok(risk)
}
