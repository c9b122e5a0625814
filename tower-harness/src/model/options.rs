use std::{fmt, mem, sync::Arc};

use serde::Serialize;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};
use tower_retry_jitter::RetryLayer;

use super::{Schema, Turn, meter::Price, stack};
use crate::{Effect, Failure, Run, format::Reply};

/// A model, with its price, its output schema and its fallbacks. One serves any number of runs.
///
/// Each attempt is limited by the policy's [`[model]`](crate::policy::ModelPolicy) table and charged
/// to the run. A run that was cancelled, or has spent its time, tokens or cost, starts no attempt. One
/// that was stopped for a loop or for its steps gets one closing turn, to tell the user. The reply that
/// crosses a budget is still delivered, and an attempt that got no reply is not charged.
#[derive(Clone)]
pub struct Model<Req> {
    pub(super) name: Arc<str>,
    pub(super) service: BoxCloneSyncService<Req, Reply, Failure>,
    /// Made once, so that all runs share its budget.
    pub(super) retry: RetryLayer,
    pub(super) price: Option<Price>,
    pub(super) output: Option<Expected<Req>>,
    pub(super) fallbacks: Vec<Self>,
}

pub(super) type Expected<Req> = (Schema, Arc<Repair<Req>>);
type Repair<Req> = dyn Fn(Req, &Reply, &str) -> Req + Send + Sync;

impl<Req: Clone + Send + 'static> Model<Req> {
    /// A model behind any service. [`Codec::read_reply`](crate::format::Codec::read_reply) makes a
    /// [`Reply`] of a provider's JSON.
    ///
    /// A model call changes nothing, so all but a `Fatal` failure is retried. Put a `ClassifyLayer`
    /// in the service, so that a bad key or a bad request is not.
    pub fn new<S>(name: impl Into<Arc<str>>, service: S) -> Self
    where
        S: Service<Req, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
        S: Clone + Send + Sync + 'static,
    {
        Self {
            name: name.into(),
            service: BoxCloneSyncService::new(service.map_err(Failure::from_error)),
            retry: RetryLayer::new().effect(Effect::Read),
            price: None,
            output: None,
            fallbacks: Vec::new(),
        }
    }

    /// Sets what a million tokens cost, read and written, for replies that state no cost. A policy
    /// with `max_cost` needs one or the other.
    ///
    /// # Panics
    ///
    /// If a price is negative or not finite.
    #[must_use]
    #[track_caller]
    pub fn price(mut self, input: f64, output: f64) -> Self {
        let is_price = |price: f64| price.is_finite() && price >= 0.0;
        assert!(
            is_price(input) && is_price(output),
            "a price must be zero or more"
        );
        self.price = Some(Price { input, output });
        self
    }

    /// Requires the text of a final reply to be JSON that satisfies `schema`.
    ///
    /// Other text gets one repair call and then the fallback. `repair` makes that call's request from
    /// the first one, its reply, and a complaint to show the model. A reply that was cut off or
    /// refused goes straight to the fallback.
    #[must_use]
    pub fn output(
        mut self,
        schema: Schema,
        repair: impl Fn(Req, &Reply, &str) -> Req + Send + Sync + 'static,
    ) -> Self {
        self.output = Some((schema, Arc::new(repair)));
        self
    }

    /// Adds a model that gets the same request when those before it fail, unless the request or the
    /// credentials were at fault. It is held to this model's [`output`](Self::output) if it has none.
    ///
    /// Each model but the last may use half of the time that the run has left.
    #[must_use]
    pub fn fallback(mut self, mut model: Self) -> Self {
        let further = mem::take(&mut model.fallbacks);
        self.fallbacks.push(model);
        self.fallbacks.extend(further);
        self
    }

    /// Asks the model, on the run's budgets. A [durable](crate::Workflow) run that has made the same
    /// request before gets that turn again, and is not charged.
    pub async fn call(&self, run: &Run, request: Req) -> Result<Turn, Failure>
    where
        Req: Serialize,
    {
        self.in_run(run).oneshot(request).await
    }

    /// The same as a service, to put further layers around.
    pub fn in_run(&self, run: &Run) -> BoxCloneSyncService<Req, Turn, Failure>
    where
        Req: Serialize,
    {
        stack::replayed(self, run)
    }
}

impl<Req> fmt::Debug for Model<Req> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("name", &self.name)
            .field("price", &self.price)
            .field("fallbacks", &self.fallbacks)
            .finish_non_exhaustive()
    }
}
