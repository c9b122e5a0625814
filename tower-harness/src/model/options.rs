use std::{
    fmt, mem,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt};
use serde::Serialize;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};
use tower_breaker::BreakerLayer;
use tower_retry_jitter::RetryLayer;

use super::{
    Schema, Turn, TurnStream,
    events::ReadEvents,
    feed::Feed,
    meter::Price,
    stack::{self, Attempt},
};
use crate::{
    Effect, Failure, Run,
    format::{Codec, Reply},
};

/// A model, with its price, its output schema and its fallbacks. One serves any number of runs.
///
/// Each attempt is limited by the policy's [`[model]`](crate::policy::ModelPolicy) table and charged
/// to the run. A run that was cancelled, or has spent its time, tokens or cost, starts no attempt. One
/// that was stopped for a loop or for its steps gets one closing turn, to tell the user. The reply that
/// crosses a budget is still delivered. An attempt that got no reply is charged only if its stream
/// had opened.
///
/// A model and its clones share one breaker, so make it once. The breaker follows the policy of the
/// first run that uses it.
#[derive(Clone)]
pub struct Model<Req> {
    pub(super) name: Arc<str>,
    pub(super) service: BoxCloneSyncService<(Req, Attempt), Reply, Failure>,
    /// Made once, so that all runs share its budget.
    pub(super) retry: RetryLayer,
    pub(super) breaker: Arc<OnceLock<BreakerLayer>>,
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
        let service = service.map_err(Failure::from_error);
        let service = service.map_request(|(request, _): (Req, Attempt)| request);
        Self::with_service(name.into(), BoxCloneSyncService::new(service))
    }

    /// A model behind a service that answers with the bytes of server-sent events, in the format of
    /// `codec`. With reqwest, that is `Response::bytes_stream`. The request must ask for a stream.
    ///
    /// A stream that ends before its last event has failed, and so has one that is silent for the
    /// policy's `model.timeout`. It is charged what the provider had reported by then. Where that
    /// was nothing, four bytes of the request or of the output count as a token.
    pub fn streaming<S, Chunk, E>(name: impl Into<Arc<str>>, codec: Codec, service: S) -> Self
    where
        Req: Serialize,
        S: Service<Req, Error: Into<BoxError>, Future: Send + 'static>,
        S: Clone + Send + Sync + 'static,
        S::Response: Stream<Item = Result<Chunk, E>> + Send + 'static,
        Chunk: Into<Bytes> + 'static,
        E: Into<BoxError> + 'static,
    {
        let inner = service.map_err(Failure::from_error).map_response(|body| {
            let chunk =
                |chunk: Result<Chunk, E>| chunk.map(Into::into).map_err(Failure::from_error);
            body.map(chunk).boxed()
        });
        let service = ReadEvents { inner, codec };
        Self::with_service(name.into(), BoxCloneSyncService::new(service))
    }

    fn with_service(
        name: Arc<str>,
        service: BoxCloneSyncService<(Req, Attempt), Reply, Failure>,
    ) -> Self {
        Self {
            name,
            service,
            retry: RetryLayer::new().effect(Effect::Read),
            breaker: Arc::default(),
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
        self.price = Some(Price::new(input, output));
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
    /// credentials were at fault. A model that is retired, or whose context is full, falls back too.
    /// The new one is held to this model's [`output`](Self::output) if it has none.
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

    /// As [`call`](Self::call), and gives the reply piece by piece. A turn that is replayed, or is
    /// from a model that is not [`streaming`](Self::streaming), comes all at once.
    pub fn stream(&self, run: &Run, request: Req) -> TurnStream
    where
        Req: Serialize,
    {
        let feed = Feed::open();
        let call = stack::replayed(self, run, &feed).oneshot(request);
        TurnStream::new(feed, call.boxed())
    }

    /// [`call`](Self::call) as a service, to put further layers around.
    pub fn in_run(&self, run: &Run) -> BoxCloneSyncService<Req, Turn, Failure>
    where
        Req: Serialize,
    {
        stack::replayed(self, run, &Feed::default())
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
