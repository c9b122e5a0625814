use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{
    Change, State,
    change::Hook,
    gauge::StateGauge,
    machine::{Health, Machine, Ticket},
    options::{Circuits, Guards, Options},
};

// The summary is the era, above these two flags.
const CLOSED: u64 = 0b01;
const ALL_HEALTHY: u64 = 0b10;
const ERA_SHIFT: u32 = 2;

/// A handle to one circuit, to read its state or set it by hand.
#[derive(Clone, Debug)]
pub struct Circuit(Arc<CircuitState>);

// Aligned away from the `Arc`'s count, which every call writes.
#[derive(Debug)]
#[repr(align(128))]
struct CircuitState {
    /// All that a healthy call needs to know of the machine, so that it takes no lock. It guards
    /// no other memory, so relaxed ordering is enough.
    summary: AtomicU64,
    machine: Mutex<Machine>,
    layer: Arc<LayerState>,
    on_change: Option<Hook>,
    /// Wakes the services that are unready while the circuit is open.
    may_admit: Notify,
}

/// What the circuits of one layer have in common.
#[derive(Debug)]
pub(crate) struct LayerState {
    pub(crate) options: Options,
    gauge: StateGauge,
}

impl LayerState {
    pub(crate) fn new(options: Options) -> Arc<Self> {
        let gauge = StateGauge::default();
        Arc::new(Self { options, gauge })
    }
}

impl Circuit {
    pub(crate) fn new(layer: Arc<LayerState>) -> Self {
        let on_change = layer.options.on_change.clone();
        Self::with_hook(layer, on_change)
    }

    pub(crate) fn with_hook(layer: Arc<LayerState>, on_change: Option<Hook>) -> Self {
        let machine = Machine::new(&layer.options);
        Self(Arc::new(CircuitState {
            summary: AtomicU64::new(summarize(&machine)),
            machine: Mutex::new(machine),
            layer,
            on_change,
            may_admit: Notify::new(),
        }))
    }

    /// The state now.
    pub fn state(&self) -> State {
        let machine = self.0.machine.lock();
        match machine.state() {
            State::Open if machine.wait(self.options(), Instant::now()).is_none() => {
                State::HalfOpen
            }
            state => state,
        }
    }

    /// Opens the circuit until [`reset`](Self::reset). No probe goes through meanwhile.
    pub fn open(&self) {
        self.update(Machine::hold_open);
    }

    /// Closes the circuit, and forgets the calls so far and those in flight.
    pub fn reset(&self) {
        self.update(Machine::reset);
    }

    #[inline]
    pub(crate) fn options(&self) -> &Options {
        &self.0.layer.options
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.summary.load(Relaxed) & CLOSED != 0
    }

    #[inline]
    pub(crate) fn is_all_healthy(&self) -> bool {
        self.0.summary.load(Relaxed) & ALL_HEALTHY != 0
    }

    pub(crate) fn is_held_open(&self) -> bool {
        self.0.machine.lock().is_held_open()
    }

    /// Whether a call or a user holds another handle.
    pub(crate) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// How long a caller should stay away, or `None` if a call would be admitted.
    #[inline]
    pub(crate) fn wait(&self) -> Option<Duration> {
        if self.is_closed() {
            return None;
        }
        self.locked_wait()
    }

    fn locked_wait(&self) -> Option<Duration> {
        self.0.machine.lock().wait(self.options(), Instant::now())
    }

    /// Ends when a call would be admitted.
    pub(crate) async fn admitting(self) {
        loop {
            // Made before the state is read, so that no change after the reading is missed.
            let notified = self.0.may_admit.notified();
            match self.wait() {
                None => return,
                Some(_) if self.is_held_open() => notified.await,
                Some(wait) => drop(timeout(wait, notified).await),
            }
        }
    }

    #[inline]
    pub(crate) fn admit(&self) -> Result<Ticket, Duration> {
        let summary = self.0.summary.load(Relaxed);
        if summary & CLOSED != 0 {
            let era = summary >> ERA_SHIFT;
            return Ok(Ticket { era, probe: 0 });
        }
        self.update(|machine| machine.admit(self.options(), Instant::now()))
    }

    pub(crate) fn record(&self, ticket: Ticket, health: Health, slow: bool) {
        self.update(|machine| machine.record(self.options(), ticket, health, slow, Instant::now));
    }

    fn update<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.0.machine.lock();
        let before = machine.state();
        let result = change(&mut machine);
        self.0.summary.store(summarize(&machine), Relaxed);
        let LayerState { options, gauge } = &*self.0.layer;
        let after = machine.state();
        gauge.moved(before, after, &options.name);
        drop(machine);
        // A probe that frees its slot changes no state, but lets the next one through.
        if options.unready_while_open && before != State::Closed {
            self.0.may_admit.notify_waiters();
        }
        if after != before {
            let change = match after {
                State::Open => "the circuit opens",
                State::HalfOpen => "the circuit lets a probe through",
                State::Closed => "the circuit closes",
            };
            tracing::debug!(tool = %options.name, from = ?before, "{change}");
            if let Some(Hook(hook)) = &self.0.on_change {
                hook(Change {
                    from: before,
                    to: after,
                });
            }
        }
        result
    }
}

fn summarize(machine: &Machine) -> u64 {
    let closed = u64::from(machine.state() == State::Closed) * CLOSED;
    let all_healthy = u64::from(machine.is_all_healthy()) * ALL_HEALTHY;
    machine.era() << ERA_SHIFT | closed | all_healthy
}

impl Drop for CircuitState {
    fn drop(&mut self) {
        let LayerState { options, gauge } = &*self.layer;
        gauge.moved(self.machine.get_mut().state(), State::Closed, &options.name);
    }
}

impl Circuits for Circuit {
    fn rebuild(self, options: Options) -> Self {
        Self::new(LayerState::new(options))
    }
}

impl<S> Guards<S> for Circuit {}
