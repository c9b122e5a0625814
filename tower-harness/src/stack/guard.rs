//! The layers that ask whether a call is worth running.

use std::{future::ready, sync::Arc};

use tower::ServiceBuilder;
use tower_classify::ObserveLayer;
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer, Reply};
use tower_schema::ArgumentsLayer;

use super::{Stacks, Stage, stage::StageLayer};
use crate::{Effect, Failure, Invocation, ToolOutput, call::CallFuture, policy::Scope, tool::Spec};

pub(super) fn observe() -> StageLayer {
    StageLayer::new(ObserveLayer::new(observed))
}

fn observed(call: &Invocation) -> tower_classify::Call<'_> {
    let mut observed = tower_classify::Call::new(Arc::clone(&call.parts.name));
    if let Some(run) = call.run() {
        observed = observed.in_run(run);
    }
    match call.id() {
        Some(id) => observed.id(id),
        None => observed,
    }
}

impl Stacks<'_> {
    pub(super) fn loop_guard(&self, tool: &Spec) -> StageLayer {
        let policy = &tool.policy;
        let repeatable = policy.scope == Scope::Call;
        loop_guard(&self.shared.guard, policy.effect, repeatable, policy.polled)
    }
}

fn loop_guard(guard: &LoopGuard, effect: Effect, repeatable: bool, polled: bool) -> StageLayer {
    let layer = LoopGuardLayer::new(guard.clone(), move |call: &Invocation| {
        // With no run to begin a turn in, the turn's name keeps its calls apart from the last one's.
        let turn = call.named_turn().filter(|_| call.run().is_none());
        let arguments = (call.arguments(), call.parts.context.sequence, turn);
        let step = Call::hashed(call.name(), arguments)
            .effect(effect)
            .repeatable(repeatable)
            .polled(polled);
        match &call.parts.run {
            Some(run) => step.within(&run.guard),
            None => step.caller(call.caller().unwrap_or_default()),
        }
    });
    StageLayer::new(layer.replies(move |output: &ToolOutput, reply: Reply| {
        reply
            .hashed(output.value())
            .replayed(output.is_replay())
            .interim(effect == Effect::Read && output.is_degraded())
    }))
}

pub(super) fn argument_schema(tool: &Spec) -> StageLayer {
    let checking = |schema| ArgumentsLayer::new(schema, Invocation::arguments);
    let schema = tool.arguments.clone();
    let layer = match tool.policy.coerce {
        true => checking(schema).coerce(|call, coerced| *call = call.with_arguments(coerced)),
        // Dispatch has measured the arguments, and only coercion changes them.
        false => checking(schema.limits(tower_schema::Limits::none())),
    };
    StageLayer::new(layer.named(tool.name.clone()))
}

/// Answers a call that cannot run. It is still observed, and uses a step like any other.
pub(crate) fn refuse(call: Invocation, failure: Failure, guard: &LoopGuard) -> CallFuture {
    // With no arguments to compare, one such call cannot be told to repeat another.
    let polled = call.arguments().is_null();
    ServiceBuilder::new()
        .layer(observe())
        .layer(loop_guard(guard, Effect::Read, false, polled))
        .service(Stage::from_fn(move |_| ready(Err(failure.clone()))))
        .send(call)
}
