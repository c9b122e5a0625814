//! Answers a failed call from the cache or from other tools, and says so.

use std::time::Duration;

use futures_util::TryFutureExt;
use tower::{Layer, ServiceExt, layer::layer_fn};
use tower_degrade::{CacheKey, DegradeLayer, Served, Source};

use super::{Sender, Stacks, Stage, stage::StageLayer, time::time_limit};
use crate::{Invocation, ToolOutput, run::RunState, tool::Spec};

impl Stacks<'_> {
    pub(super) fn cache_and_fallbacks(&self, tool: &Spec) -> StageLayer {
        let mut layer = DegradeLayer::reads();
        let cache = self.senders[&tool.name].state.cache.clone();
        let is_needed = cache.is_some() || !tool.policy.fallback.is_empty();
        if let Some(cache) = cache {
            layer = layer.cache(cache, cache_key);
        }
        let mut asks_a_person = tool.is_gated();
        for mut fallback in self.fallbacks(tool) {
            asks_a_person |= fallback.spec.is_gated();
            fallback.stage = self.approval(&fallback.spec).layer(fallback.stage);
            layer = layer.fallback(fallback.spec.name.clone(), fallback.into_stage());
        }
        // A tier's share of the run's time would end a wait for a person, and let the next tier answer.
        let shared_time = time_limit(Duration::MAX).when(!asks_a_person);
        shared_time.around(labelling(layer, tool)).when(is_needed)
    }

    pub(super) fn write_fallbacks(&self, tool: &Spec) -> StageLayer {
        let layer = self
            .fallbacks(tool)
            .fold(DegradeLayer::writes(), |layer, fallback| {
                layer.fallback(fallback.spec.name.clone(), fallback.into_stage())
            });
        labelling(layer, tool).when(!tool.policy.fallback.is_empty())
    }

    fn fallbacks(&self, tool: &Spec) -> impl Iterator<Item = Sender> {
        tool.policy
            .fallback
            .iter()
            .map(|name| self.senders[name.as_str()].clone())
    }
}

/// An attachment may be one user's credentials. If no caller is named, only the run says whose.
fn cache_key(call: &Invocation) -> CacheKey {
    let is_private = call.parts.context.needs_attachment && call.caller().is_none();
    let asked = (call.run().filter(|_| is_private), call.arguments());
    CacheKey::new(call.caller().unwrap_or_default(), call.name(), &asked)
}

fn labelling(layer: DegradeLayer<Invocation, ToolOutput>, tool: &Spec) -> StageLayer {
    let layer = layer.named(tool.name.clone());
    StageLayer::new(layer_fn(move |next: Stage| {
        let service = layer.layer(next);
        Stage::from_fn(move |call| {
            let run = call.parts.run.clone();
            let served = service.clone().oneshot(call);
            served.map_ok(move |served| labelled(served, run.as_deref()))
        })
    }))
}

fn labelled(served: Served<ToolOutput>, run: Option<&RunState>) -> ToolOutput {
    let mut degraded = served.notice();
    // Or a model that checks on its own write would take the old answer for the write's failure.
    if let (Source::Cache { age }, Some(run), Some(notice)) = (&served.source, run, &mut degraded)
        && let Some(tool) = run.progress().log.change_within(*age)
    {
        *notice += &format!(" It is from before your `{tool}` call, and does not show its effect.");
    }
    ToolOutput {
        degraded,
        ..served.value
    }
}
