use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use tower_classify::{BoxError, Failure, misuse::CloneService};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    ActionRecord, DownstreamKey, Intent, Ledger, LedgerError, Recovery, ReplayLayer, Replayed,
    ResponseFuture,
    call::{Goal, InnerService, LedgerCall, unattended},
    config::Config,
};

/// Lets each [`Intent`] have one effect, however often and however it is asked for.
///
/// Put it outside retries and timeouts, and inside approval.
pub struct IdempotentLayer<Req, Res> {
    config: Arc<Config<Req, Res>>,
}

impl<Req, Res> IdempotentLayer<Req, Res> {
    /// Records in `ledger` what `intent` says that each request means.
    pub fn new(ledger: Ledger, intent: impl Fn(&Req) -> Intent + Send + Sync + 'static) -> Self {
        let config = Arc::new(Config::new(ledger, Arc::new(intent)));
        Self { config }
    }

    /// Puts the downstream key in each request before it is sent.
    #[must_use]
    pub fn with_key(self, put: impl Fn(&mut Req, DownstreamKey) + Send + Sync + 'static) -> Self {
        self.with(|config| config.with_key = Some(Arc::new(put)))
    }

    /// Marks a response that is that of an earlier call.
    #[must_use]
    pub fn on_replay(self, mark: impl Fn(&mut Res, &Replayed<'_>) + Send + Sync + 'static) -> Self {
        self.with(|config| config.on_replay = Some(Arc::new(mark)))
    }

    /// Ends doubts by `recovery`, within the call that met them. Without one, only an operator can.
    ///
    /// # Panics
    ///
    /// If it resends and [`with_key`](Self::with_key) has not been set.
    #[must_use]
    pub fn recover(self, recovery: Recovery<Req, Res>) -> Self {
        self.assert_keyed_for(&recovery);
        self.with(|config| config.recovery = Some(recovery))
    }

    /// As [`recover`](Self::recover), for one of the tools that this layer serves.
    ///
    /// # Panics
    ///
    /// If it resends and [`with_key`](Self::with_key) has not been set.
    #[must_use]
    pub fn recover_tool(self, tool: impl Into<String>, recovery: Recovery<Req, Res>) -> Self {
        self.assert_keyed_for(&recovery);
        self.with(|config| drop(config.recovery_by_tool.insert(tool.into(), recovery)))
    }

    /// Asks `refresh` for the revision of the intents' recipes between each claim and its request. A
    /// call whose intent is out of date starts again.
    #[doc(hidden)]
    #[must_use]
    pub fn recipes(
        self,
        refresh: impl Fn() -> ResponseFuture<u64> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.revision = Some(Arc::new(refresh)))
    }

    /// The [`ReplayLayer`] that goes with this layer, with the same ledger, intent and
    /// [`on_replay`](Self::on_replay).
    pub fn replay_layer(&self) -> ReplayLayer<Req, Res> {
        ReplayLayer::with_config(self.config.clone())
    }

    fn assert_keyed_for(&self, recovery: &Recovery<Req, Res>) {
        assert!(
            recovery.key_lifetime.is_none() || self.config.with_key.is_some(),
            "a resend without a key would be a duplicate: set `with_key` first",
        );
    }

    fn with(mut self, change: impl FnOnce(&mut Config<Req, Res>)) -> Self {
        change(Arc::make_mut(&mut self.config));
        self
    }
}

impl<S, Req, Res> Layer<S> for IdempotentLayer<Req, Res>
where
    S: Service<Req, Response = Res> + CloneService,
    Res: Serialize + DeserializeOwned,
{
    type Service = Idempotent<S, Req, Res>;

    fn layer(&self, inner: S) -> Self::Service {
        let config = self.config.clone();
        Idempotent { inner, config }
    }
}

/// The service of [`IdempotentLayer`].
pub struct Idempotent<S, Req, Res> {
    inner: S,
    config: Arc<Config<Req, Res>>,
}

impl<S, Req, Res> Idempotent<S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
    Res: Serialize + DeserializeOwned + Send + 'static,
{
    /// Finds out whether the request's action stands, as a saga must before it undoes a step.
    ///
    /// It waits and recovers as a call does, a resend included, but never starts the action. It
    /// gives the result, or `None` if the action did not happen or was undone. The failure
    /// `RESULT_UNAVAILABLE` means that it happened; any other, that this is not known.
    pub fn resolve(&self, request: Req) -> ResponseFuture<Option<Res>> {
        self.find_out(request, Goal::Resolve)
    }

    /// As [`resolve`](Self::resolve) with no resend, for a step whose effect could not be taken back.
    pub fn inquire(&self, request: Req) -> ResponseFuture<Option<Res>> {
        self.find_out(request, Goal::Inquire)
    }

    /// Asks the status check about `record`, and records an answer that ends its doubt. It sends
    /// nothing else. The stored request is restored into `context`.
    #[doc(hidden)]
    pub fn ask_about(&self, record: ActionRecord, context: Req) -> ResponseFuture<()> {
        let config = self.config.clone();
        Box::pin(async move { unattended::ask_about(&config, record.found, context).await })
    }

    /// Sends the request of `record` once more with its key, on the word of the operator `by`.
    #[doc(hidden)]
    pub fn resend(
        &self,
        record: ActionRecord,
        context: Req,
        by: String,
    ) -> BoxFuture<'static, Result<Result<Res, Failure>, LedgerError>> {
        let (config, inner) = (self.config.clone(), self.inner.clone());
        Box::pin(async move { unattended::resend(&config, inner, record.found, context, by).await })
    }

    fn find_out(&self, request: Req, goal: Goal) -> ResponseFuture<Option<Res>> {
        let (config, inner) = (
            self.config.clone(),
            InnerService::unready(self.inner.clone()),
        );
        Box::pin(async move {
            LedgerCall::new(&config, &request, inner, None)?
                .find_out(request, goal)
                .await
        })
    }
}

impl<S, Req, Res> Service<Req> for Idempotent<S, Req, Res>
where
    S: Service<Req, Response = Res, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    Req: Send + 'static,
    Res: Serialize + DeserializeOwned + Send + 'static,
{
    type Response = Res;
    type Error = Failure;
    type Future = ResponseFuture<Res>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let (config, inner) = (self.config.clone(), InnerService::take(&mut self.inner));
        Box::pin(async move { LedgerCall::run(&config, request, inner).await })
    }
}

impl<Req, Res> Clone for IdempotentLayer<Req, Res> {
    fn clone(&self) -> Self {
        let config = self.config.clone();
        Self { config }
    }
}

impl<S: Clone, Req, Res> Clone for Idempotent<S, Req, Res> {
    fn clone(&self) -> Self {
        let (inner, config) = (self.inner.clone(), self.config.clone());
        Self { inner, config }
    }
}

impl<Req, Res> fmt::Debug for IdempotentLayer<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotentLayer")
            .field("ledger", &self.config.ledger)
            .field("recovery", &self.config.recovery)
            .finish_non_exhaustive()
    }
}

impl<S: fmt::Debug, Req, Res> fmt::Debug for Idempotent<S, Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Idempotent")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}
