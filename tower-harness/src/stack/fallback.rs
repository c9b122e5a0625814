use futures_util::TryFutureExt;
use tower::{Layer, ServiceExt};
use tower_degrade::{Cache, CacheKey, DegradeLayer, Served, Source};

use super::{Sender, Stage};
use crate::{Effect, Invocation, ToolOutput, run::RunState, spec::Spec};

impl Stage {
    /// Answers a failed call from the cache or from other tools, and says so.
    pub(super) fn degrading(
        self,
        spec: &Spec,
        cache: Option<&Cache<ToolOutput>>,
        fallbacks: Vec<Sender>,
    ) -> Self {
        let mut layer = match spec.policy.effect {
            Effect::Read => DegradeLayer::reads(),
            _ => DegradeLayer::writes(),
        };
        if let Some(cache) = cache {
            layer = layer.cache(cache.clone(), |call: &Invocation| {
                CacheKey::new(
                    call.caller().unwrap_or_default(),
                    call.name(),
                    call.arguments(),
                )
            });
        }
        for fallback in fallbacks {
            let name = fallback.spec.name.clone();
            layer = layer.fallback(
                name,
                Self::from_boxed_fn(move |call| fallback.send_checked(call)),
            );
        }
        let service = layer.named(spec.name.clone()).layer(self);
        Self::from_fn(move |call| {
            let run = call.parts.run.clone();
            let served = service.clone().oneshot(call);
            served.map_ok(move |served| labelled(served, run.as_deref()))
        })
    }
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
