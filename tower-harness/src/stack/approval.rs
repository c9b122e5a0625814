use std::{collections::BTreeMap, sync::Arc};

use futures_util::FutureExt;
use serde_json::Value;
use tower_approval::{Action, ApprovalLayer, Edit};
use tower_classify::Fingerprint;

use super::{Stacks, stage::StageLayer};
use crate::{Code, Effect, Invocation, ToolOutput, tool::Spec};

impl Stacks<'_> {
    /// Holds each call until it has the approval that its tool's risk asks for.
    pub(super) fn approval(&self, tool: &Arc<Spec>) -> StageLayer {
        let (described, edited) = (tool.clone(), tool.clone());
        let approvals = self.shared.approvals.clone();
        let gate = ApprovalLayer::new(approvals, move |call| action(&described, call))
            .wait(self.shared.policy.approval.wait)
            .apply_edit(move |call, arguments| apply_edit(&edited, call, arguments))
            .on_edit(|output: &mut ToolOutput, edit: &Edit| {
                output.edit = Some(Arc::new(edit.arguments.clone()));
            });
        track_undecided(tool)
            .around(StageLayer::new(gate))
            .when(tool.is_gated())
    }
}

/// Tells the run's clock which actions have come back undecided.
fn track_undecided(tool: &Arc<Spec>) -> StageLayer {
    let tool = tool.clone();
    StageLayer::from_fn(move |call, next| {
        let progress = call.parts.run.as_ref().map(|run| run.progress().clone());
        let action = Fingerprint::of(&(call.name(), substance(&tool, call.arguments())));
        next.send(call).inspect(move |outcome| {
            let code = outcome.as_ref().err().map(|failure| failure.code());
            let is_undecided = matches!(code, Some(Code::ApprovalPending | Code::InputRequired));
            if let (Some(progress), Ok(action)) = (progress, action) {
                progress.clock.set_undecided(action, is_undecided);
            }
        })
    })
}

fn action(spec: &Spec, call: &Invocation) -> Action {
    let mut action = Action::new(&*spec.name, spec.policy.risk)
        .arguments(call.arguments())
        .free_text(&spec.policy.free_text)
        .bound_to(&call.parts.context.sequence);
    if spec.roles.is_some() || spec.policy.effect != Effect::Write {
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
    if let Some(is_withdrawn) = call.parts.context.is_withdrawn.clone() {
        action = action.wait_until(move || is_withdrawn());
    }
    match call.parts.context.approver.clone() {
        Some(approver) => action.confirm_with(move |request| approver(request)),
        None => action,
    }
}

fn apply_edit(spec: &Spec, call: &Invocation, arguments: Value) -> Result<Invocation, String> {
    spec.check_edit(&arguments)?;
    // The gate also comes here to give a reworded repeat its approved words back.
    let is_edit = substance(spec, call.arguments()) != substance(spec, &arguments);
    let mut edited = call.with_arguments(arguments);
    edited.parts_mut().original = is_edit.then(|| call.clone());
    Ok(edited)
}

/// The arguments that are not free text, by name.
fn substance<'a>(spec: &Spec, arguments: &'a Value) -> BTreeMap<&'a String, &'a Value> {
    let all = arguments.as_object().into_iter().flatten();
    all.filter(|(name, _)| !spec.policy.free_text.contains(name))
        .collect()
}
