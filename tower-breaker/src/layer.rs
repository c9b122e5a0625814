use std::{fmt, hash::Hash, sync::Arc, time::Duration};

use tower_classify::{Failure, ToolName, misuse};
use tower_layer::Layer;

use crate::{
    Breaker, Change, Circuit, FailureOf, PerKey,
    change::Hook,
    circuit::LayerState,
    options::{Circuits, Guards, Options},
    window::Rate,
};

/// Stops calling a service that keeps failing. The [crate's documentation](crate) has the rules.
///
/// One layer is one circuit, shared by its clones and all the services that they make. Setting an
/// option gives a layer with a new circuit, so set them all first.
#[derive(Clone)]
#[must_use]
pub struct BreakerLayer<C = Circuit, J = ()> {
    options: Options,
    circuits: C,
    pub(crate) judge: J,
}

impl BreakerLayer {
    /// A closed circuit with the default options, which counts only `Err` as a failure.
    ///
    /// **For HTTP or gRPC, use `BreakerLayer::http()` or `BreakerLayer::grpc()`.** There, a 500 is
    /// an `Ok` response, which this layer takes for a success.
    pub fn new() -> Self {
        let options = Options::default();
        Self {
            circuits: Circuit::new(LayerState::new(options.clone())),
            options,
            judge: (),
        }
    }
}

impl<J> BreakerLayer<Circuit, J> {
    /// Keeps a circuit for each key, such as a tool, host or route.
    ///
    /// # Panics
    ///
    /// After [`unready_while_open`](Self::unready_while_open).
    #[track_caller]
    pub fn per_key<Request, K, F>(self, key: F) -> BreakerLayer<PerKey<K, F>, J>
    where
        F: Fn(&Request) -> K,
        K: Hash + Eq,
    {
        BreakerLayer {
            circuits: PerKey::new(key, self.options.clone()),
            options: self.options,
            judge: self.judge,
        }
    }

    /// Calls `hook` each time that the circuit opens, lets a probe through, or closes.
    ///
    /// The hook runs on the task that caused the change, with no lock held, so it may use the
    /// [`Circuit`]. It should be quick. Changes that two threads make at once may be told in either
    /// order. The end of a cooldown is told when the probe is sent.
    ///
    /// ```
    /// # use tower_breaker::BreakerLayer;
    /// let breaker = BreakerLayer::new().on_change(|change| println!("mail is {:?}", change.to));
    /// ```
    pub fn on_change(self, hook: impl Fn(Change) + Send + Sync + 'static) -> Self {
        self.set(|options| options.on_change = Some(Hook(Arc::new(hook))))
    }

    /// A handle to the circuit.
    ///
    /// Take it last: each option, [`on_change`](Self::on_change) too, gives a layer with a new one.
    pub fn circuit(&self) -> Circuit {
        self.circuits.clone()
    }
}

impl<K: Hash + Eq, F, J> BreakerLayer<PerKey<K, F>, J> {
    /// Sets how many circuits are kept. The default is 10,000.
    ///
    /// When there are that many, an eighth make room: closed ones before open ones, and the longest
    /// unused first.
    ///
    /// # Panics
    ///
    /// If `keys` is zero.
    #[track_caller]
    pub fn max_keys(self, keys: usize) -> Self {
        assert!(keys > 0, "`max_keys` must be at least 1");
        self.set(|options| options.max_keys = keys)
    }

    /// Sets how long an unused circuit is kept. The default is 10 minutes.
    ///
    /// It is also kept while it refuses calls, has one in flight, or has a [`Circuit`] handle.
    pub fn key_expiry(self, unused: Duration) -> Self {
        self.set(|options| options.key_expiry = unused)
    }

    /// Calls `hook` with a circuit's key each time that the circuit changes, as the hook of a single
    /// circuit is called. A circuit that expires or makes room is dropped without a word.
    ///
    /// ```
    /// # use tower_breaker::BreakerLayer;
    /// let breaker = BreakerLayer::new()
    ///     .per_key(|tool: &String| tool.clone())
    ///     .on_change(|tool, change| println!("{tool} is {:?}", change.to));
    /// ```
    pub fn on_change(mut self, hook: impl Fn(&K, Change) + Send + Sync + 'static) -> Self
    where
        K: Clone + Send + Sync + 'static,
    {
        self.circuits = self.circuits.on_change(self.options.clone(), hook);
        self
    }

    /// A handle to the circuit of `key`. Take it last, since each option gives new circuits.
    pub fn circuit_for(&self, key: K) -> Circuit {
        self.circuits.circuit(key)
    }
}

impl<C: Circuits, J> BreakerLayer<C, J> {
    /// Sets how many failures in a row open the circuit. The default is 5.
    ///
    /// # Panics
    ///
    /// If `failures` is zero.
    #[track_caller]
    pub fn consecutive_failures(self, failures: u32) -> Self {
        assert!(failures > 0, "`consecutive_failures` must be at least 1");
        self.set(|options| options.consecutive_failures = failures)
    }

    /// Also opens the circuit when at least `share` of the latest `calls` failed.
    ///
    /// # Panics
    ///
    /// Unless `share` is above 0 and at most 1, and `calls` is at least 1.
    #[track_caller]
    pub fn failure_rate(self, share: f64, calls: u16) -> Self {
        let rate = Rate::new(share, calls);
        self.set(|options| options.failure_rate = Some(rate))
    }

    /// Also opens the circuit when at least `share` of the latest `calls` were
    /// [slow](Self::slow_call).
    ///
    /// # Panics
    ///
    /// Unless `share` is above 0 and at most 1, and `calls` is at least 1.
    #[track_caller]
    pub fn slow_call_rate(self, share: f64, calls: u16) -> Self {
        let rate = Rate::new(share, calls);
        self.set(|options| options.slow_call_rate = Some(rate))
    }

    /// Sets the time after which a call is slow, and dropping it is a failure. The default is 5 s.
    pub fn slow_call(self, limit: Duration) -> Self {
        self.set(|options| options.slow_call = limit)
    }

    /// Sets how long the circuit stays open before a probe. The default is 30 s.
    pub fn cooldown(self, cooldown: Duration) -> Self {
        self.set(|options| options.cooldown = cooldown)
    }

    /// Keeps the service unready while its circuit is open, so that `Balance` picks another endpoint.
    ///
    /// Without this, an open circuit is always ready and refuses at once, which a balancer takes for
    /// the least load. The service wakes when it may be probed or is reset. While every endpoint is
    /// open, calls wait, so put a deadline or `LoadShed` outside the balancer.
    ///
    /// One layer is one circuit, so make a new layer for each endpoint.
    ///
    /// # Panics
    ///
    /// With a circuit for each key: `poll_ready` sees no request, and so no key.
    #[track_caller]
    pub fn unready_while_open(self) -> Self {
        self.set(|options| options.unready_while_open = true)
    }

    /// Sets the `tool` label of this layer's metric.
    pub fn named(self, tool: impl Into<ToolName>) -> Self {
        self.set(|options| options.name = tool.into())
    }

    #[track_caller]
    fn set(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self.circuits = self.circuits.rebuild(self.options.clone());
        self
    }
}

impl<C> BreakerLayer<C> {
    /// Counts the failure that `judge` finds in an `Ok` response. The response is passed on as it came.
    pub fn failure_of<Response, F>(self, judge: F) -> BreakerLayer<C, FailureOf<F>>
    where
        F: Fn(&Response) -> Option<Failure>,
    {
        self.with_judge(FailureOf(judge))
    }

    pub(crate) fn with_judge<J>(self, judge: J) -> BreakerLayer<C, J> {
        BreakerLayer {
            options: self.options,
            circuits: self.circuits,
            judge,
        }
    }
}

impl<C: Clone, J> BreakerLayer<C, J> {
    pub(crate) fn wrap<S, K>(&self, inner: S, judge: K) -> Breaker<S, C, K> {
        Breaker::new(inner, self.circuits.clone(), judge)
    }
}

impl Default for BreakerLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S, C: Guards<S>> Layer<S> for BreakerLayer<C> {
    type Service = Breaker<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        misuse::warn_over_http::<S>(
            "`BreakerLayer::new()` takes every HTTP response for a success, even a 500: \
             use `BreakerLayer::http()` or `BreakerLayer::grpc()`",
        );
        self.wrap(inner, ())
    }
}

impl<S, C: Guards<S>, F: Clone> Layer<S> for BreakerLayer<C, FailureOf<F>> {
    type Service = Breaker<S, C, FailureOf<F>>;

    fn layer(&self, inner: S) -> Self::Service {
        self.wrap(inner, self.judge.clone())
    }
}

impl<C: fmt::Debug, J> fmt::Debug for BreakerLayer<C, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BreakerLayer")
            .field("circuits", &self.circuits)
            .finish_non_exhaustive()
    }
}
