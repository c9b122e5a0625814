//! Works out what it takes for one call to run.

use std::sync::Arc;

use tower_approval::Approvals;
use tower_idempotent::{ActionRecord, gate::Handoff, until};

use super::{Stacks, approval::action, stage::StageLayer, time::deadline};
use crate::{
    Failure, Invocation,
    identity::Likeness,
    policy::{Risk, Scope},
    tool::Spec,
};

impl Stacks<'_> {
    /// Gives each call its risk. An edit keeps it, since a reviewer has already seen the new values.
    pub(super) fn risk(&self, tool: &Arc<Spec>) -> StageLayer {
        let has_rules = tool.rules.is_some();
        let shared = Arc::new((tool.clone(), self.shared.approvals.clone()));
        let layer = StageLayer::from_fn(move |call, next| {
            let (shared, next) = (shared.clone(), next.clone());
            async move {
                let (tool, approvals) = &*shared;
                let limit = deadline(&call, tool.policy.time_budget());
                let assessed = until(limit, assess(tool, approvals, call)).await?;
                next.send(assessed).await
            }
        });
        layer.when(has_rules)
    }
}

async fn assess(
    tool: &Spec,
    approvals: &Approvals,
    mut call: Invocation,
) -> Result<Invocation, Failure> {
    // The call may end as the resend of a doubt that the look-up has found.
    let is_keyed = tool.policy.key_argument.is_some() && tool.keys.is_some();
    let look_up = Handoff::current().filter(|_| is_keyed);
    let doubt = look_up.as_ref().and_then(Handoff::doubt);
    if let Some(earlier) = doubt.and_then(|it| in_automatic_words(tool, it, &call)) {
        call = earlier;
    }
    // To resend what a person approved for another run needs an approval too.
    let mut risk = match doubt.is_some_and(|it| it.is_approved_for_others(call.run())) {
        true => tool.policy.highest_risk(),
        false => tool.risk_of(&call),
    };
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
fn in_automatic_words(tool: &Spec, doubt: &ActionRecord, call: &Invocation) -> Option<Invocation> {
    let policy = &tool.policy;
    if policy.status_check.is_some() || policy.scope == Scope::Call || doubt.approval().is_some() {
        return None;
    }
    let words = serde_json::from_str(doubt.request()?.get()).ok()?;
    let is_same = tool.recipe.compare(&words, call.arguments()) == Likeness::Same;
    let earlier = call.with_arguments(words);
    (is_same && tool.risk_of(&earlier) == Risk::Auto).then_some(earlier)
}
