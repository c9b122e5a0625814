use std::{fmt, sync::Arc, time::Duration};

use tower_classify::{
    Effect, ToolName,
    misuse::{self, CloneService},
};
use tower_layer::Layer;

use crate::{Backoff, Budget, EffectOf, Retry, Retrying, hook::Hook, policy::Policy};

/// Sends a failed call again where that is safe. The [crate's documentation](crate) has the rules.
///
/// Its clones, and all the services that they make, share one [`Budget`].
#[derive(Clone)]
#[must_use]
pub struct RetryLayer<P = ()> {
    pub(crate) strategy: P,
    pub(crate) policy: Arc<Policy>,
}

/// Marks a [`RetryLayer`] whose [`Strategy`](crate::Strategy) is the user's own.
#[derive(Clone, Debug)]
pub struct Custom<P>(P);

impl RetryLayer {
    /// A layer with the default options, which takes every request for a write.
    ///
    /// **For HTTP or gRPC, use `RetryLayer::http()` or `RetryLayer::grpc()`.** There, a 503 is an `Ok`
    /// response, which this layer takes for a success.
    pub fn new() -> Self {
        Self {
            strategy: (),
            policy: Arc::default(),
        }
    }

    /// Reads from each request what repeating it would do.
    pub fn effect_of<Request, F>(self, effect: F) -> RetryLayer<Custom<EffectOf<F>>>
    where
        F: Fn(&Request) -> Effect,
    {
        self.set(|policy| policy.effect = None)
            .strategy(EffectOf(effect))
    }

    /// Sets how requests are read and copied, and how responses are judged.
    pub fn strategy<P>(self, strategy: P) -> RetryLayer<Custom<P>> {
        self.with_strategy(Custom(strategy))
    }
}

impl<P> RetryLayer<P> {
    /// Sets the most attempts for a call, counting the first and any hedges. The default is 3.
    ///
    /// # Panics
    ///
    /// If `attempts` is zero.
    #[track_caller]
    pub fn max_attempts(self, attempts: u32) -> Self {
        assert!(
            attempts > 0,
            "`max_attempts` counts the first attempt, so it must be at least 1"
        );
        self.set(|policy| policy.max_attempts = attempts)
    }

    /// Declares what repeating any request would do.
    pub fn effect(self, effect: Effect) -> Self {
        self.set(|policy| policy.effect = Some(effect))
    }

    /// Sets the first and the highest ceiling of the [`Backoff`]. The defaults are 250 ms and 8 s.
    pub fn backoff(self, base: Duration, cap: Duration) -> Self {
        self.set(|policy| policy.backoff = Backoff::new(base, cap))
    }

    /// Sets the longest single wait for a call that has no deadline. The default is 60 s.
    pub fn max_wait(self, wait: Duration) -> Self {
        self.set(|policy| policy.max_wait = wait)
    }

    /// Replaces the budget. Give several layers clones of one to limit them together.
    pub fn budget(self, budget: Budget) -> Self {
        self.set(|policy| policy.budget = Some(budget))
    }

    /// Lets every call use all of its attempts, even in an outage.
    pub fn without_budget(self) -> Self {
        self.set(|policy| policy.budget = None)
    }

    /// Sends a second attempt beside a read that has had no answer for `delay`.
    ///
    /// The first success wins, and the other attempt is dropped. A hedge uses up an attempt and a
    /// retry from the budget. Requests that are not [`Effect::Read`] are never hedged.
    pub fn hedge_after(self, delay: Duration) -> Self {
        self.set(|policy| policy.hedge_after = Some(delay))
    }

    /// Calls `hook` each time that the layer decides to try again, before the wait.
    ///
    /// The hook runs on the call's task, with no lock held, and should be quick. A hedge is no retry.
    ///
    /// ```
    /// # use tower_retry_jitter::RetryLayer;
    /// let retry = RetryLayer::new().on_retry(|retry| {
    ///     println!("{} on attempt {}; waiting {:?}", retry.failure.code(), retry.attempts, retry.wait);
    /// });
    /// ```
    pub fn on_retry(self, hook: impl Fn(Retrying<'_>) + Send + Sync + 'static) -> Self {
        self.set(|policy| policy.on_retry = Some(Hook(Arc::new(hook))))
    }

    /// Sets the `tool` label of this layer's metrics.
    pub fn named(self, tool: impl Into<ToolName>) -> Self {
        self.set(|policy| policy.name = tool.into())
    }

    pub(crate) fn set(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        change(Arc::make_mut(&mut self.policy));
        self
    }

    pub(crate) fn with_strategy<Q>(self, strategy: Q) -> RetryLayer<Q> {
        RetryLayer {
            strategy,
            policy: self.policy,
        }
    }

    pub(crate) fn wrap<S, Q>(&self, inner: S, strategy: Q) -> Retry<S, Q> {
        Retry {
            inner,
            strategy,
            policy: self.policy.clone(),
        }
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: CloneService> Layer<S> for RetryLayer {
    type Service = Retry<S>;

    fn layer(&self, inner: S) -> Self::Service {
        misuse::warn_over_http::<S>(
            "`RetryLayer::new()` takes every HTTP response for a success, even a 503: \
             use `RetryLayer::http()` or `RetryLayer::grpc()`",
        );
        self.wrap(inner, ())
    }
}

impl<S: CloneService, P: Clone> Layer<S> for RetryLayer<Custom<P>> {
    type Service = Retry<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        self.wrap(inner, self.strategy.0.clone())
    }
}

impl<P> fmt::Debug for RetryLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryLayer")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
