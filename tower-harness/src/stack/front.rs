//! Observe → loop guard → argument schema.

use std::{future::ready, sync::Arc};

use tower::{Service, ServiceBuilder};
use tower_approval::Risk;
use tower_classify::ObserveLayer;
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer, Reply};
use tower_schema::{ArgumentsLayer, Limits};

use super::{OutcomeFuture, Stage};
use crate::{Effect, Failure, Invocation, ToolOutput, spec::Spec};

impl Stage {
    /// Observes each call, charges it to its run, and checks its arguments.
    pub(super) fn guarded(self, spec: &Spec, guard: &LoopGuard) -> Self {
        let checking = |schema| ArgumentsLayer::new(schema, Invocation::arguments);
        let schema = spec.arguments.clone();
        let arguments = match spec.policy.coerce {
            true => checking(schema).coerce(|call, coerced| *call = call.with_arguments(coerced)),
            // Dispatch has measured the arguments, and only coercion changes them.
            false => checking(schema.limits(Limits::none())),
        };
        let arguments = arguments.named(spec.name.clone());
        let inner = match spec.policy.risk {
            Risk::Auto => self,
            _ => self.noting_the_deadline(),
        };
        let checked = ServiceBuilder::new().layer(arguments).service(inner);
        watched(checked, guard, spec.policy.effect, spec.policy.polled)
    }
}

/// Answers a call that cannot run. It is still observed, and uses a step like any other.
pub(crate) fn refuse(call: Invocation, failure: Failure, guard: &LoopGuard) -> OutcomeFuture {
    // With no arguments to compare, one such call cannot be told to repeat another.
    let polled = call.arguments().is_null();
    let refusal = Stage::from_fn(move |_| ready(Err(failure.clone())));
    watched(refusal, guard, Effect::Read, polled).send(call)
}

fn watched<S>(inner: S, guard: &LoopGuard, effect: Effect, polled: bool) -> Stage
where
    S: Service<Invocation, Response = ToolOutput, Error = Failure, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    let guard = LoopGuardLayer::new(guard.clone(), move |call: &Invocation| {
        let arguments = (call.arguments(), call.parts.context.sequence);
        let step = Call::hashed(call.name(), arguments)
            .effect(effect)
            .polled(polled);
        match &call.parts.run {
            Some(run) => step.within(&run.guard),
            None => step.caller(call.caller().unwrap_or_default()),
        }
    })
    .replies(move |output: &ToolOutput, reply: Reply| {
        reply
            .hashed(output.value())
            .replayed(output.is_replay())
            .interim(effect == Effect::Read && output.is_degraded())
    });
    Stage::new(
        ServiceBuilder::new()
            .layer(ObserveLayer::new(observed))
            .layer(guard)
            .service(inner),
    )
}

fn observed(call: &Invocation) -> tower_classify::Call<'_> {
    let mut observed = tower_classify::Call::new(Arc::clone(&call.parts.name));
    if let Some(run) = call.run() {
        observed = observed.in_run(run);
    }
    if let Some(began) = call.parts.context.began {
        observed = observed.since(began);
    }
    match call.id() {
        Some(id) => observed.id(id),
        None => observed,
    }
}
