//! Settles and undoes a run's calls, as the policy says.

use std::{any::Any, future::ready, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_idempotent::Intent;
use tower_saga::{Compensator, Step};

use crate::{
    Code, Failure, Harness, Invocation, RunId, ToolOutput,
    call::{CallContext, Parts},
    policy::Identity,
    run::RunState,
    stack::{NotedCall, Stage},
    tool::Spec,
};

#[derive(Clone)]
pub(super) struct Undoer {
    pub(super) harness: Harness,
    pub(super) attachment: Option<Arc<dyn Any + Send + Sync>>,
}

/// A step's undo, ready to send.
struct Plan<'a> {
    spec: &'a Spec,
    stage: &'a Stage,
    arguments: Value,
}

impl Undoer {
    pub(super) fn open(&self, id: &RunId) -> Result<RunState, Failure> {
        self.harness
            .shared
            .open_run(id.caller.clone(), id.run.clone())
    }

    fn invocation(
        &self,
        run: &RunId,
        spec: &Spec,
        arguments: Value,
        mut context: CallContext,
    ) -> Result<Invocation, Failure> {
        context.attachment = self.attachment.clone();
        Ok(Invocation::new(Parts {
            name: spec.name.clone(),
            arguments,
            run: Some(Arc::new(self.open(run)?.untimed())),
            context,
            original: None,
        }))
    }

    async fn resolve(&self, run: &RunId, step: &Step) -> Option<()> {
        let stack = self.harness.tools.get(&step.name)?;
        let noted = NotedCall::deserialize(&step.request).ok()?;
        let context = CallContext {
            sequence: noted.sequence,
            step: noted.step,
            ..CallContext::default()
        };
        let call = self
            .invocation(run, &stack.spec, noted.arguments, context)
            .ok()?;
        let resolve = stack.reversal.as_ref()?.claim.resolve(call);
        let budget = stack.spec.policy.time_budget().saturating_mul(2);
        match Instant::now().checked_add(budget) {
            Some(deadline) => tower_deadline::scope(deadline, resolve)
                .await
                .ok()
                .map(drop),
            None => resolve.await.ok().map(drop),
        }
    }

    /// `None` if the step has no undo, and never had one.
    fn plan(&self, step: &Step) -> Option<Result<Plan<'_>, Failure>> {
        let found = self.harness.tools.get(&step.name).and_then(|stack| {
            let reversal = stack.reversal.as_ref()?;
            Some((
                &stack.spec.policy,
                reversal.payload,
                reversal.undo.as_ref()?,
            ))
        });
        let Some((policy, payload, (spec, stage))) = found else {
            let undo = step.request["undo"].as_str()?;
            let message = format!("this harness does not have the step's undo, {undo:?}");
            return Some(Err(Failure::new(Code::UnknownTool, message)));
        };
        let output = (step.result.as_ref()).and_then(|it| ToolOutput::deserialize(it).ok());
        let source = json!({
            "arguments": step.request["arguments"],
            "result": output.as_ref().map(|output| payload(output.value())),
            "key": step.key,
        });
        let plan = policy
            .arguments_of_undo(&spec.definition, &source)
            .and_then(|arguments| {
                // With every argument left out, a cancellation might mean "all of them".
                if arguments == json!({}) && !spec.definition.argument_names().is_empty() {
                    return Err("the step has none of them".to_owned());
                }
                spec.check_edit(&arguments)?;
                Ok(Plan {
                    spec,
                    stage,
                    arguments,
                })
            });
        Some(plan.map_err(|why| {
            let message = format!("there are no valid arguments for `{}`: {why}", spec.name);
            Failure::new(Code::InvalidArguments, message)
        }))
    }
}

impl Compensator for Undoer {
    fn settle<'a>(&'a self, run: &'a RunId, step: &'a Step) -> BoxFuture<'a, ()> {
        self.resolve(run, step).map(drop).boxed()
    }

    fn undo<'a>(
        &'a self,
        run: &'a RunId,
        step: &'a Step,
        intent: Intent,
    ) -> Option<BoxFuture<'a, Result<(), Failure>>> {
        let plan = match self.plan(step)? {
            Ok(plan) => plan,
            Err(failure) => return Some(ready(Err(failure)).boxed()),
        };
        Some(Box::pin(async move {
            let context = CallContext {
                // So that one approval cannot cover the undos of two steps that look alike.
                sequence: Some(Fingerprint::of(&step.key)?.to_u64()),
                undo: Some(Arc::new(intent)),
                ..CallContext::default()
            };
            let call = self.invocation(run, plan.spec, plan.arguments, context)?;
            plan.stage.send(call).await.map(drop)
        }))
    }

    fn reversed_by(&self, step: &Step, later: &Step) -> Option<Result<(), Failure>> {
        let policy = &self.harness.tools.get(&step.name)?.spec.policy;
        if policy.undo.as_ref() != Some(&later.name) {
            return None;
        }
        let Plan {
            spec, arguments, ..
        } = self.plan(step)?.ok()?;
        let differs = |name: &str| arguments[name] != later.request["arguments"][name];
        let is_free_text = |name: &str| spec.policy.free_text.iter().any(|it| it == name);
        let mut names = spec.definition.argument_names().into_iter();
        if names.all(|name| is_free_text(name) || !differs(name)) {
            return Some(Ok(()));
        }
        let Some(Identity::Fields(identity)) = &spec.policy.identity else {
            return None;
        };
        let message = format!(
            "the run has itself called `{}` for it, with other values",
            spec.name
        );
        (!identity.iter().any(|name| differs(name)))
            .then(|| Err(Failure::new(Code::Conflict, message)))
    }
}
