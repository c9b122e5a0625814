use std::sync::Arc;

use futures_util::FutureExt;
use tower_classify::Fingerprint;
use tower_idempotent::Intent;

use super::stage::StageLayer;
use crate::{
    Effect, Invocation, ToolOutput,
    policy::Scope,
    run::{LoggedCall, OpenLine},
    tool::Spec,
};

/// Notes each call in its run's log.
pub(super) fn run_log(tool: &Arc<Spec>) -> StageLayer {
    let tool = tool.clone();
    StageLayer::from_fn(move |call, next| {
        let line = call.parts.run.as_ref().map(|run| {
            let (id, write) = (
                call.id().map(str::to_owned),
                Write(tool.clone(), call.clone()),
            );
            OpenLine::begin(run.progress().clone(), tool.name.clone(), id, write)
        });
        next.send(call).inspect(|outcome| {
            if let Some(line) = line {
                line.end(outcome.as_ref().map(ToolOutput::is_replay));
            }
        })
    })
}

struct Write(Arc<Spec>, Invocation);

impl LoggedCall for Write {
    fn intent(&self) -> Option<Intent> {
        self.0.keys.is_some().then(|| self.0.intent(&self.1))
    }

    fn action(&self) -> Option<Fingerprint> {
        let Self(tool, call) = self;
        let action = match (&tool.keys, tool.policy.effect) {
            (Some(_), _) => tool.recipe.action(call.arguments()),
            (None, Effect::Write) => return None,
            (None, _) => tool.recipe.same(call.arguments()),
        };
        Fingerprint::of(&(call.name(), action, call.parts.context.sequence)).ok()
    }

    fn repeats(&self) -> bool {
        self.0.policy.scope == Scope::Call
    }
}
