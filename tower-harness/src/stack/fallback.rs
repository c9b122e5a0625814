use futures_util::TryFutureExt;
use tower::{Layer, ServiceExt};
use tower_degrade::{Cache, CacheKey, DegradeLayer, Served};

use super::{Sender, Stage};
use crate::{Effect, Invocation, ToolOutput, spec::Spec};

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
        Self::from_fn(move |call| service.clone().oneshot(call).map_ok(labelled))
    }
}

fn labelled(served: Served<ToolOutput>) -> ToolOutput {
    let degraded = served.notice();
    ToolOutput {
        degraded,
        ..served.value
    }
}
