//! The decisions of one circuit: a plain state machine, with the time passed in.

use std::time::Duration;

use tokio::time::Instant;
use tower_classify::Failure;

use crate::{options::Options, window::Window};

/// Whether a circuit lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// All calls go through.
    Closed,
    /// One call at a time goes through, as a probe.
    HalfOpen,
    /// No call goes through.
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Closed,
    Cooling { since: Instant },
    AwaitingProbe,
    Probing { since: Instant },
    HeldOpen,
}

/// Says when a call was admitted, so that its outcome can be told from a stale one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) era: u64,
    /// The number of a probe, from 1. Zero for an ordinary call.
    pub(crate) probe: u64,
}

/// What the end of a call says of the service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health {
    Good,
    Bad,
    Unknown,
}

impl Health {
    #[inline]
    pub(crate) fn of(failure: Option<&Failure>) -> Self {
        match failure {
            None => Self::Good,
            Some(failure) if failure.is_outage() => Self::Bad,
            Some(_) => Self::Unknown,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Machine {
    phase: Phase,
    /// Advances when the circuit closes or leaves the closed state. An outage's probes share one.
    era: u64,
    probes: u64,
    streak: u32,
    failures: Option<Window>,
    slow_calls: Option<Window>,
}

impl Machine {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            phase: Phase::Closed,
            era: 0,
            probes: 0,
            streak: 0,
            failures: options.failure_rate.map(Window::new),
            slow_calls: options.slow_call_rate.map(Window::new),
        }
    }

    /// The state as of the last event: the end of a cooldown shows only once a call comes.
    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::Closed => State::Closed,
            Phase::AwaitingProbe | Phase::Probing { .. } => State::HalfOpen,
            Phase::Cooling { .. } | Phase::HeldOpen => State::Open,
        }
    }

    pub(crate) fn era(&self) -> u64 {
        self.era
    }

    pub(crate) fn is_held_open(&self) -> bool {
        self.phase == Phase::HeldOpen
    }

    /// Whether it is closed, and a prompt success would change nothing.
    pub(crate) fn is_all_healthy(&self) -> bool {
        let mut windows = self.failures.iter().chain(&self.slow_calls);
        self.phase == Phase::Closed && self.streak == 0 && windows.all(Window::is_all_healthy)
    }

    /// How long a caller should stay away, or `None` if a call would be admitted.
    pub(crate) fn wait(&self, options: &Options, now: Instant) -> Option<Duration> {
        match self.phase {
            Phase::Closed | Phase::AwaitingProbe => None,
            Phase::HeldOpen => Some(options.cooldown),
            Phase::Cooling { since } | Phase::Probing { since } => {
                Some(options.cooldown.saturating_sub(now - since)).filter(|wait| !wait.is_zero())
            }
        }
    }

    pub(crate) fn admit(&mut self, options: &Options, now: Instant) -> Result<Ticket, Duration> {
        if let Some(wait) = self.wait(options, now) {
            return Err(wait);
        }
        let era = self.era;
        if self.phase == Phase::Closed {
            return Ok(Ticket { era, probe: 0 });
        }
        self.phase = Phase::Probing { since: now };
        self.probes += 1;
        let probe = self.probes;
        Ok(Ticket { era, probe })
    }

    pub(crate) fn record(
        &mut self,
        options: &Options,
        ticket: Ticket,
        health: Health,
        slow: bool,
        now: impl FnOnce() -> Instant,
    ) {
        if ticket.era != self.era {
            return;
        }
        let holds_slot = matches!(self.phase, Phase::Probing { .. }) && ticket.probe == self.probes;
        match (self.phase, health) {
            (Phase::Closed, Health::Unknown) => {}
            (Phase::Closed, _) => {
                let tripped = self.count(options, health == Health::Bad, slow);
                if tripped {
                    self.begin_era(Phase::Cooling { since: now() });
                }
            }
            (_, Health::Good) => self.reset(),
            (_, Health::Bad) if holds_slot => self.phase = Phase::Cooling { since: now() },
            (_, Health::Unknown) if holds_slot => self.phase = Phase::AwaitingProbe,
            _ => {}
        }
    }

    pub(crate) fn hold_open(&mut self) {
        self.begin_era(Phase::HeldOpen);
    }

    pub(crate) fn reset(&mut self) {
        self.begin_era(Phase::Closed);
    }

    /// Counts a call, and returns whether it trips the circuit.
    fn count(&mut self, options: &Options, failed: bool, slow: bool) -> bool {
        self.streak = if failed { self.streak + 1 } else { 0 };
        self.streak >= options.consecutive_failures
            || self.failures.as_mut().is_some_and(|w| w.push(failed))
            || self.slow_calls.as_mut().is_some_and(|w| w.push(slow))
    }

    fn begin_era(&mut self, phase: Phase) {
        self.phase = phase;
        self.era += 1;
        self.streak = 0;
        let windows = self.failures.iter_mut().chain(&mut self.slow_calls);
        windows.for_each(Window::clear);
    }
}
