//! Works out what it takes for one call to run.

use std::sync::Arc;

use tower_approval::Approvals;
use tower_idempotent::{Ledger, Status, until};

use super::{Resources, Stacks, approval::action, stage::StageLayer, time::deadline};
use crate::{
    Failure, Invocation,
    identity::Likeness,
    policy::{Risk, Scope},
    tool::Spec,
};

impl Stacks<'_> {
    /// Gives each call its risk. An edit keeps it, since a reviewer has already seen the new values.
    pub(super) fn risk(&self, tool: &Arc<Spec>) -> StageLayer {
        let Resources {
            approvals, ledger, ..
        } = self.shared;
        let has_rules = tool.rules.is_some();
        let shared = Arc::new((tool.clone(), approvals.clone(), ledger.clone()));
        let layer = StageLayer::from_fn(move |call, next| {
            let (shared, next) = (shared.clone(), next.clone());
            async move {
                let (tool, approvals, ledger) = &*shared;
                let limit = deadline(&call, tool.policy.time_budget());
                let assessed = until(limit, assess(tool, approvals, ledger, call)).await?;
                next.send(assessed).await
            }
        });
        layer.when(has_rules)
    }
}

async fn assess(
    tool: &Spec,
    approvals: &Approvals,
    ledger: &Ledger,
    mut call: Invocation,
) -> Result<Invocation, Failure> {
    let mut risk = tool.risk_of(&call);
    if risk != Risk::Auto
        && let Some(earlier) = automatic_doubt(tool, ledger, &call).await?
    {
        (call, risk) = (earlier, Risk::Auto);
    }
    // No rewording or respelling takes a call past a request that waits, or past a denial.
    if risk < tool.policy.highest_risk() {
        let least = approvals.least_risk(action(tool, &call, Risk::Review));
        let least = least.await?;
        if least > risk {
            tracing::debug!(tool = &*tool.name, %least, "a person was asked about a call that is alike");
            risk = least;
        }
    }
    if risk > tool.policy.lowest_risk() {
        approvals.note_asking(action(tool, &call, risk)).await?;
    }
    if risk == Risk::Auto && tool.keys.is_some() {
        let identity = tool.recipe.action(call.arguments());
        approvals.note_unasked(&tool.name, identity).await;
    }
    call.risk = Some(risk);
    Ok(call)
}

/// The call in its earlier words, if those needed no approval and only their resend can end its doubt.
/// To ask about the new words would be of no use, since they could not be sent.
async fn automatic_doubt(
    tool: &Spec,
    ledger: &Ledger,
    call: &Invocation,
) -> Result<Option<Invocation>, Failure> {
    let policy = &tool.policy;
    let is_only_resent = policy.key_argument.is_some() && policy.status_check.is_none();
    if !is_only_resent || policy.free_text.is_empty() || policy.scope == Scope::Call {
        return Ok(None);
    }
    let record = ledger.status(tool.intent(call)).await?;
    let earlier = (record.as_ref())
        .filter(|it| it.status() == Status::InDoubt && it.run() == call.run())
        .and_then(|it| serde_json::from_str(it.request()?.get()).ok())
        .filter(|words| tool.recipe.compare(words, call.arguments()) == Likeness::Same)
        .map(|words| call.with_arguments(words));
    Ok(earlier.filter(|it| tool.risk_of(it) == Risk::Auto))
}
