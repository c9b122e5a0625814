//! Run and tool deadline → retry → breaker → limits → attempt deadline → result schema → tool.

use std::sync::Arc;

use futures_util::TryFutureExt;
use tower::{Service, ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer};
use tower_breaker::BreakerLayer;
use tower_deadline::DeadlineLayer;
use tower_degrade::Cache;
use tower_retry_jitter::{Custom, RetryLayer, Strategy};
use tower_schema::ResultLayer;

use super::{
    Stage,
    rate::RateLayer,
    time::{run_deadline, until},
};
use crate::{Class, Effect, Failure, Invocation, Tool, ToolOutput, spec::Spec, tool::ToolService};

/// The layers of one tool that remember earlier calls. They outlive a change of the tool list.
#[derive(Clone)]
pub(crate) struct Memory {
    retry: RetryLayer<Custom<CountRetries>>,
    breaker: BreakerLayer,
    concurrency: Option<GlobalConcurrencyLimitLayer>,
    rate: Option<RateLayer>,
    pub(super) cache: Option<Cache<ToolOutput>>,
}

impl Memory {
    pub(crate) fn new(Spec { name, policy, .. }: &Spec) -> Self {
        Self {
            retry: RetryLayer::new()
                .max_attempts(policy.max_attempts)
                .effect(policy.effect_of_retry())
                .named(name.clone())
                .strategy(CountRetries),
            breaker: BreakerLayer::new()
                .consecutive_failures(policy.breaker_failures)
                .cooldown(policy.breaker_cooldown)
                .named(name.clone()),
            concurrency: policy
                .max_concurrent
                .map(|calls| GlobalConcurrencyLimitLayer::new(calls as usize)),
            rate: policy.max_per_second.and_then(RateLayer::per_second),
            cache: policy.stale_for.map(Cache::new),
        }
    }
}

pub(super) fn sender(tool: &Tool, spec: &Arc<Spec>, memory: &Memory) -> Stage {
    let Spec {
        name,
        policy,
        result,
        ..
    } = &**spec;
    let attempt = ServiceBuilder::new()
        .layer(DeadlineLayer::new(policy.timeout).named(name.clone()))
        .option_layer(
            result
                .clone()
                .map(|schema| ResultLayer::new(schema, ToolOutput::value).named(name.clone())),
        )
        .service(ToolService::new(tool, spec));
    if memory.rate.is_none() && memory.concurrency.is_none() {
        return attempts(attempt, spec, memory);
    }
    let limits = ServiceBuilder::new()
        .option_layer(memory.rate.clone())
        .option_layer(memory.concurrency.clone());
    attempts(limits.service(attempt), spec, memory)
}

fn attempts<S>(attempt: S, spec: &Spec, memory: &Memory) -> Stage
where
    S: Service<Invocation, Response = ToolOutput, Error = Failure, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(spec.policy.time_budget()).named(spec.name.clone()))
        .layer(&memory.retry)
        .layer(&memory.breaker)
        .service(attempt);
    let reads = spec.policy.effect == Effect::Read;
    Stage::from_fn(move |call| {
        until(run_deadline(&call), service.clone().oneshot(call)).map_err(move |failure| {
            // A read has no effect to be in doubt about, so the model need check no status.
            match failure.class() {
                Class::Ambiguous if reads => failure.with_class(Class::Retryable),
                _ => failure,
            }
        })
    })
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
