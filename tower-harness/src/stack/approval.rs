use std::sync::{Arc, atomic::Ordering::Relaxed};

use serde_json::Value;
use tower_approval::{Action, ApprovalLayer, Edit};
use tower_classify::Fingerprint;
use tower_idempotent::until;

use super::{Stacks, stage::StageLayer, time::deadline};
use crate::{
    Effect, Failure, Invocation, ToolOutput,
    policy::{Risk, Scope},
    tool::Spec,
};

impl Stacks<'_> {
    /// Holds each call until it has the approval that its risk asks for.
    pub(super) fn approval(&self, tool: &Arc<Spec>) -> StageLayer {
        let (described, edited) = (tool.clone(), tool.clone());
        let approvals = self.shared.approvals.clone();
        let has_rules = tool.rules.is_some();
        let own = tool.policy.risk;
        let risk = move |call: &Invocation| call.risk.filter(|_| has_rules).unwrap_or(own);
        let schema = tool.schema_for_edits();
        let describe =
            move |call: &Invocation| action(&described, call, risk(call)).schema(schema.clone());
        let gate = ApprovalLayer::new(approvals, describe)
            .wait(self.shared.policy.approval.wait)
            .apply_edit(move |call, arguments| apply_edit(&edited, call, arguments))
            .on_edit(|output: &mut ToolOutput, edit: &Edit| {
                // A replay may say already what was really sent.
                output
                    .edit
                    .get_or_insert_with(|| Arc::new(edit.arguments.clone()));
            });
        let gate = track_undecided(tool).around(StageLayer::new(gate));
        self.risk(tool)
            .around(gate.only_for(move |call| risk(call) != Risk::Auto))
            .when(tool.is_gated())
    }
}

/// Tells the run that a call may wait for a person, and whether it has come back undecided.
fn track_undecided(tool: &Arc<Spec>) -> StageLayer {
    let tool = tool.clone();
    StageLayer::from_fn(move |call, next| {
        let (tool, next) = (tool.clone(), next.clone());
        if let Some(was_gated) = &call.parts.context.was_gated {
            was_gated.store(true, Relaxed);
        }
        async move {
            let Some(run) = call.parts.run.clone() else {
                return next.send(call).await;
            };
            if let Some(step) = call.parts.context.step {
                until(
                    deadline(&call, tool.policy.time_budget()),
                    run.begin_wait(step, call.name()),
                )
                .await?;
            }
            let action = Fingerprint::of(&(call.name(), tool.recipe.same(call.arguments())))?;
            let outcome = next.send(call).await;
            let is_undecided = outcome.as_ref().is_err_and(Failure::awaits_person);
            run.progress().clock.set_undecided(action, is_undecided);
            outcome
        }
    })
}

pub(super) fn action(spec: &Spec, call: &Invocation, risk: Risk) -> Action {
    let (arguments, recipe) = (call.arguments(), &spec.recipe);
    let mut alike = vec![recipe.alike(arguments)];
    alike.extend(
        spec.keys
            .iter()
            .flat_map(|keys| keys.alike_before(arguments)),
    );
    let (mut same, mut free_text) = (recipe.same_for_ever(arguments), &spec.policy.free_text[..]);
    // Two mails to one address are two such writes, so a verdict on one says nothing of the other.
    if spec.policy.scope == Scope::Call {
        for hash in alike.iter_mut().chain([&mut same]) {
            *hash = recipe.with_words(*hash, arguments);
        }
        free_text = &[];
    }
    let mut action = Action::new(&*spec.name, risk)
        .arguments(arguments)
        .compared_by(same, alike)
        .identified_by(recipe.action(arguments))
        .free_text(free_text)
        .bound_to(&call.parts.context.sequence);
    if spec.policy.effect != Effect::Write {
        action = action.safe_to_repeat();
    }
    if let Some(caller) = call.caller() {
        action = action.caller(caller);
    }
    if let Some(run) = &call.parts.run {
        let progress = run.progress().clone();
        action = action
            .in_run(&run.id)
            .while_waiting(move || progress.clone().pause());
    }
    if call.parts.context.does_not_wait {
        action = action.wait_until(|| true);
    } else if let Some(is_withdrawn) = call.parts.context.is_withdrawn.clone() {
        action = action.wait_until(move || is_withdrawn());
    }
    match call.parts.context.approver.clone() {
        Some(approver) => action.confirm_with(move |request| approver(request)),
        None => action,
    }
}

fn apply_edit(spec: &Spec, call: &Invocation, arguments: Value) -> Result<Invocation, String> {
    spec.check_edit(&arguments)?;
    Ok(call.with_arguments(arguments))
}
