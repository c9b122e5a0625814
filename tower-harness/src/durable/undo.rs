//! Settles and undoes a run's calls, as the policy says.

use std::{any::Any, future::ready, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use tower_classify::Fingerprint;
use tower_idempotent::{ActionRecord, Intent, Status, until};
use tower_saga::{Compensator, Step};
use tower_schema::numbers;

use crate::{
    Code, Failure, Harness, Invocation, RunId, ToolOutput,
    call::{CallContext, Parts},
    identity::Likeness,
    policy::{Identity, Scope, UndoArgument},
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

/// What the undo tool's own records know of a step's undo.
struct Own<'a> {
    spec: &'a Spec,
    own: Intent,
    record: Option<ActionRecord>,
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
        context.needs_attachment = context.attachment.is_some();
        Ok(Invocation::new(Parts {
            name: spec.name.clone(),
            arguments,
            run: Some(Arc::new(self.open(run)?.untimed())),
            context,
        }))
    }

    async fn resolve(&self, run: &RunId, step: &Step, is_undo: bool) -> Option<()> {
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
        let reversal = stack.reversal.as_ref()?;
        // A resend may be the step's first arrival, so it is only for one that is sure to be undone.
        let will_undo = reversal
            .undo
            .as_ref()
            .is_some_and(|(undo, _)| !undo.is_gated())
            && !self.may_be_undone(run, step).await;
        let resolve = match will_undo || is_undo {
            true => reversal.claim.resolve(call),
            false => reversal.claim.inquire(call),
        };
        let budget = stack.spec.policy.time_with_recovery();
        until(Instant::now().checked_add(budget), resolve)
            .await
            .ok()
            .map(drop)
    }

    /// Whether a call that would undo the step has been claimed since it was sent.
    async fn may_be_undone(&self, run: &RunId, step: &Step) -> bool {
        let record = match self.own_record(run, step).await {
            Ok(own) => own.and_then(|own| own.record),
            Err(_) => return true,
        };
        record.is_some_and(|it| it.undoes().is_none() && it.began_at() >= step.began_at)
    }

    /// The step's undo as a call of the undo tool, if that tool keeps such a call from repeating.
    async fn own_record(&self, run: &RunId, step: &Step) -> Result<Option<Own<'_>>, Failure> {
        let Some(Ok(Plan {
            spec, arguments, ..
        })) = self.plan(step)
        else {
            return Ok(None);
        };
        let is_once = spec.policy.scope != Scope::Call;
        let Some(keys) = spec.keys.as_ref().filter(|_| is_once) else {
            return Ok(None);
        };
        keys.refresh().await?;
        let call = self.invocation(run, spec, arguments, CallContext::default())?;
        let own = spec.intent(&call).undoing(&step.key);
        let record = self.harness.ledger().status(own.clone()).await?;
        Ok(Some(Own { spec, own, record }))
    }

    /// The undo tool's own intent for the undo, if its records must have a say.
    async fn own_intent(&self, run: &RunId, step: &Step, usual: Intent) -> Result<Intent, Failure> {
        if self.harness.ledger().status(usual.clone()).await?.is_some() {
            return Ok(usual);
        }
        let Some(Own { spec, own, record }) = self.own_record(run, step).await? else {
            return Ok(usual);
        };
        let is_once_ever = spec.policy.scope == Scope::Forever;
        // The run's own steps have been paired already, but not a call that only shares its id.
        let is_paired =
            |it: &ActionRecord| it.run() == Some(&run.run) && (it.is_held() || is_once_ever);
        let for_this_step = record.as_ref().filter(|record| match record.undoes() {
            Some(key) => key == step.key,
            None => !is_paired(record) && record.began_at() >= step.began_at,
        });
        if let Some(call) = for_this_step.filter(|it| it.undoes().is_none()) {
            step.check_sent_before(call.began_at())?;
        }
        match (for_this_step.map(ActionRecord::status), is_once_ever) {
            (Some(_), true) | (Some(Status::Done), _) => Ok(own),
            _ if for_this_step.is_some_and(|it| it.undoes().is_some()) => Ok(own),
            (Some(Status::Running | Status::InDoubt), _) => {
                let message = format!(
                    "a call of `{}` that may have undone it has no known outcome",
                    spec.name
                );
                Err(Failure::new(Code::InProgress, message))
            }
            (_, false) => Ok(usual),
            (None, true) if record.is_none() => Ok(own),
            (None, true) => {
                let message = format!(
                    "`{}` is done once ever, and was already used for something else",
                    spec.name
                );
                Err(Failure::new(Code::Conflict, message))
            }
        }
    }

    /// The step's undo and the arguments of `later`, if that is a call of the same tool.
    fn beside<'a>(&'a self, step: &Step, later: &'a Step) -> Option<(Plan<'a>, &'a Value)> {
        let policy = &self.harness.tools.get(&step.name)?.spec.policy;
        policy.undo.as_ref().filter(|&undo| *undo == later.name)?;
        Some((self.plan(step)?.ok()?, &later.request["arguments"]))
    }

    /// `None` if the step has no undo, and never had one.
    fn plan(&self, step: &Step) -> Option<Result<Plan<'_>, Failure>> {
        let found = self.harness.tools.get(&step.name).and_then(|stack| {
            let reversal = stack.reversal.as_ref()?;
            Some((&stack.spec, reversal.payload, reversal.undo.as_ref()?))
        });
        let Some((tool, payload, (spec, stage))) = found else {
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
        let has_whole_result = output.as_ref().is_some_and(|output| !output.is_stand_in);
        let plan = (tool.policy)
            .arguments_of_undo(
                (&spec.policy, &spec.definition),
                (&tool.definition, &source),
                has_whole_result,
            )
            .and_then(|arguments| {
                // With every argument left out, a cancellation might mean "all of them".
                if arguments == json!({}) && !spec.definition.argument_names().is_empty() {
                    return Err("the step has none of them".to_owned());
                }
                spec.check_edit(&arguments)?;
                numbers::check_parsed(&arguments).map_err(|why| why.to_string())?;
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
        self.resolve(run, step, false).map(drop).boxed()
    }

    fn settle_own_undo<'a>(&'a self, run: &'a RunId, step: &'a Step) -> BoxFuture<'a, ()> {
        self.resolve(run, step, true).map(drop).boxed()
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

    fn intent_of_undo<'a>(
        &'a self,
        run: &'a RunId,
        step: &'a Step,
        usual: Intent,
    ) -> BoxFuture<'a, Result<Intent, Failure>> {
        self.own_intent(run, step, usual).boxed()
    }

    fn reversed_by(&self, step: &Step, later: &Step) -> Option<Result<(), Failure>> {
        let (
            Plan {
                spec, arguments, ..
            },
            sent,
        ) = self.beside(step, later)?;
        let is_for_it = match spec.recipe.compare(&arguments, sent) {
            Likeness::Same => return Some(Ok(())),
            Likeness::SameAction => true,
            // With no field that names the action, a partial refund is a different call.
            Likeness::Different => {
                !matches!(spec.policy.identity, Some(Identity::Fields(_)))
                    && !self
                        .harness
                        .tools
                        .get(&step.name)?
                        .spec
                        .recipe
                        .tells_apart(&step.request["arguments"], sent)
                    && self.likeness(step, later) > 0
            }
        };
        let message = format!(
            "the run has itself called `{}` for it, with other values",
            spec.name
        );
        is_for_it.then(|| Err(Failure::new(Code::Conflict, message)))
    }

    fn likeness(&self, step: &Step, later: &Step) -> usize {
        let (Some(tool), Some((plan, sent))) =
            (self.harness.tools.get(&step.name), self.beside(step, later))
        else {
            return 0;
        };
        let sources = &tool.spec.policy.undo_arguments;
        let is_from_step =
            |name: &&str| !matches!(sources.get(*name), Some(UndoArgument::Constant { .. }));
        plan.spec
            .recipe
            .shared(&plan.arguments, sent)
            .filter(is_from_step)
            .count()
    }
}
