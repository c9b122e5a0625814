use std::{fmt, sync::Arc, time::Duration};

use tower_classify::{BoxError, ToolName, misuse};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    Cache, CacheKey, Degrade, Exhausted,
    tiers::{Tier, Tiers},
};

/// Answers from other tiers when the service fails. They are tried in the order in which they are
/// added.
pub struct DegradeLayer<Req, Res> {
    tiers: Arc<Tiers<Req, Res>>,
}

impl<Req, Res> DegradeLayer<Req, Res> {
    /// Tiers for calls that change nothing.
    pub fn reads() -> Self {
        Self::new(true)
    }

    /// Further senders for calls that have an effect, idempotent ones included. Each runs only if
    /// all before it failed for certain.
    ///
    /// It belongs inside the approval gate and the ledger, so that all senders share one claim.
    pub fn writes() -> Self {
        Self::new(false)
    }

    fn new(is_read: bool) -> Self {
        let tiers = Arc::new(Tiers {
            is_read,
            tool: ToolName::default(),
            timeout: None,
            cache: None,
            order: Vec::new(),
            statement: None,
            copy: None,
        });
        Self { tiers }
    }

    /// Adds the latest live answer to the same call as a tier.
    ///
    /// # Panics
    ///
    /// On a layer for writes, or one that has a cache already.
    #[must_use]
    pub fn cache(
        mut self,
        cache: Cache<Res>,
        key: impl Fn(&Req) -> CacheKey + Send + Sync + 'static,
    ) -> Self {
        let tiers = Arc::make_mut(&mut self.tiers);
        assert!(tiers.is_read, "a write cannot be served from a cache");
        assert!(tiers.cache.is_none(), "a layer takes only one cache");
        tiers.cache = Some((cache, Arc::new(key)));
        tiers.order.push(Tier::Cache);
        self
    }

    /// Adds another service as a tier: a simpler tool, a smaller model, or a second sender.
    #[must_use]
    pub fn fallback<S>(mut self, name: impl Into<Arc<str>>, service: S) -> Self
    where
        S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
        Req: Clone + Send + 'static,
    {
        let tiers = Arc::make_mut(&mut self.tiers);
        tiers.order.push(Tier::fallback(name.into(), service));
        tiers.copy = Some(Req::clone);
        self
    }

    /// Sets the last tier: a plain statement of what could not be done, in place of an error.
    ///
    /// # Panics
    ///
    /// On a layer for writes, where a ledger would record the statement as a success.
    #[must_use]
    pub fn statement(
        mut self,
        state: impl Fn(&Req, &Exhausted) -> Res + Send + Sync + 'static,
    ) -> Self
    where
        Req: Clone,
    {
        let tiers = Arc::make_mut(&mut self.tiers);
        assert!(tiers.is_read, "a failed write cannot end in a statement");
        tiers.statement = Some(Arc::new(state));
        tiers.copy = Some(Req::clone);
        self
    }

    /// Limits the time of each tier, the live one too. By default only the deadline does.
    #[must_use]
    pub fn tier_timeout(mut self, limit: Duration) -> Self {
        Arc::make_mut(&mut self.tiers).timeout = Some(limit);
        self
    }

    /// Sets the `tool` label of the metrics.
    #[must_use]
    pub fn named(mut self, tool: impl Into<ToolName>) -> Self {
        Arc::make_mut(&mut self.tiers).tool = tool.into();
        self
    }
}

impl<S, Req, Res> Layer<S> for DegradeLayer<Req, Res> {
    type Service = Degrade<S, Req, Res>;

    fn layer(&self, inner: S) -> Self::Service {
        misuse::warn_over_http::<S>(
            "`DegradeLayer` takes every HTTP response for an answer, even a 500: \
             put `ClassifyLayer::http()` or `ClassifyLayer::grpc()` inside it",
        );
        Degrade::new(inner, self.tiers.clone())
    }
}

impl<Req, Res> Clone for DegradeLayer<Req, Res> {
    fn clone(&self) -> Self {
        let tiers = self.tiers.clone();
        Self { tiers }
    }
}

impl<Req, Res> fmt::Debug for DegradeLayer<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DegradeLayer")
            .field("tool", &self.tiers.tool)
            .field("is_read", &self.tiers.is_read)
            .finish_non_exhaustive()
    }
}
