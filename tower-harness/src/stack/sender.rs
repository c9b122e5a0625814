//! The layers that send a call, where every stack ends.

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tower::{ServiceBuilder, layer::layer_fn};
use tower_breaker::BreakerLayer;
use tower_deadline::DeadlineLayer;
use tower_degrade::Cache;
use tower_retry_jitter::{Custom, RetryLayer, Strategy};
use tower_schema::ResultLayer;

use super::{Stage, host, queue::Queue, time::time_limit};
use crate::{
    Class, Effect, Failure, Invocation, Tool, ToolOutput,
    call::CallFuture,
    tool::{Payload, Spec, ToolService},
};

fn attempts(tool: &Tool, spec: &Spec, state: &ToolState) -> Stage {
    let Spec {
        name,
        policy,
        result,
        ..
    } = spec;
    let deadline = |limit| DeadlineLayer::new(limit).named(name.clone());
    let result_schema = |schema| ResultLayer::new(schema, ToolOutput::value).named(name.clone());
    let reads = policy.effect == Effect::Read;
    let queue = state.queue.clone();
    let queue = queue.map(|queue| (queue.layer(), layer_fn(Stage::new)));
    ServiceBuilder::new()
        // Outside every deadline, so that a claim lasts as long as code that cannot be stopped.
        .layer(host::late_result(tool, spec).only_for(|call| call.parts.context.host.is_some()))
        // The run's deadline.
        .layer(time_limit(Duration::MAX))
        .layer(layer_fn(Stage::new))
        .map_err(move |failure| match reads {
            true => without_doubt(failure),
            false => failure,
        })
        // No backoff outlasts the call.
        .layer(deadline(policy.time_budget()))
        // An open circuit ends the retries.
        .layer(&state.retry)
        // Outside the breaker, so that a wait is never taken for a hang.
        .option_layer(queue)
        .layer(&state.breaker)
        // Inside the breaker, so that a hang counts as a failure.
        .layer(deadline(policy.timeout).renewed_by_progress())
        // Garbage is never cached or recorded as a success.
        .option_layer(result.clone().map(result_schema))
        .service(ToolService::new(tool, spec))
}

/// A read has no effect to be in doubt about, so the model need check no status.
pub(super) fn without_doubt(failure: Failure) -> Failure {
    match (failure.class(), failure.code().class()) {
        (Class::Ambiguous, Class::Fatal) => failure.with_class(Class::Fatal),
        (Class::Ambiguous, _) => failure.with_class(Class::Retryable),
        _ => failure,
    }
}

/// A way in to a tool: for its own stack, or as another's fallback, status check or undo.
#[derive(Clone)]
pub(super) struct Sender {
    pub(super) spec: Arc<Spec>,
    pub(super) stage: Stage,
    pub(super) payload: Payload,
    pub(super) state: ToolState,
}

impl Sender {
    pub(super) fn new(tool: &Tool, spec: Arc<Spec>, state: ToolState) -> Self {
        Self {
            stage: attempts(tool, &spec, &state),
            spec,
            payload: tool.payload,
            state,
        }
    }

    /// Sends a call that was made for another tool, if this one's schema accepts it.
    pub(super) fn send_checked(&self, mut call: Invocation) -> CallFuture {
        if let Err(invalid) = self.spec.arguments.check(call.arguments()) {
            return ready(Err(invalid.into())).boxed();
        }
        call.parts_mut().name = self.spec.name.clone();
        self.stage.send(call)
    }

    pub(super) fn into_stage(self) -> Stage {
        Stage::from_fn(move |call| self.send_checked(call))
    }
}

/// The layers of one tool that remember earlier calls. They outlive a change of the tool list.
#[derive(Clone)]
pub(super) struct ToolState {
    retry: RetryLayer<Custom<CountRetries>>,
    breaker: BreakerLayer,
    queue: Option<Arc<Queue>>,
    pub(super) cache: Option<Cache<ToolOutput>>,
}

impl ToolState {
    pub(super) fn new(Spec { name, policy, .. }: &Spec) -> Self {
        let breaker = BreakerLayer::new()
            .consecutive_failures(policy.breaker_failures)
            .cooldown(policy.breaker_cooldown)
            // A caller who leaves a long call early says nothing about the tool.
            .slow_call((policy.timeout / 2).max(Duration::from_secs(5)))
            .named(name.clone());
        Self {
            retry: RetryLayer::new()
                .max_attempts(policy.max_attempts)
                .effect(policy.effect_of_retry())
                .named(name.clone())
                .strategy(CountRetries),
            queue: Queue::new(policy, breaker.circuit()),
            breaker,
            cache: policy.stale_for.map(Cache::new),
        }
    }
}

#[derive(Clone)]
struct CountRetries;

impl Strategy<Invocation, ToolOutput> for CountRetries {
    fn clone_request(&self, call: &Invocation) -> Option<Invocation> {
        Some(call.clone())
    }

    fn on_retry(&self, call: &mut Invocation, _: u32) {
        if let Some(run) = &call.parts.run {
            run.progress().count_retry();
        }
    }
}
