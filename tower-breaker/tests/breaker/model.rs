//! Random histories of overlapping calls, against a model that keeps a full log and recounts it.

use futures_util::{FutureExt, future::BoxFuture};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tokio::{runtime, sync::oneshot, task::unconstrained, time::advance};
use tower::{Layer, ServiceExt, service_fn};
use tower_breaker::{BreakerLayer, State};
use tower_classify::{Code, Failure};

use crate::fake::SECOND;

const COOLDOWN: u32 = 10;
const SLOW: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Success,
    Outage,
    BadRequest,
    Dropped,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Start,
    /// Ends one of the calls in flight.
    End(usize, End),
    Wait(u32),
    Open,
    Reset,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    streak: usize,
    /// So many of the latest so many calls.
    failures: Option<(u16, u16)>,
    slow: Option<(u16, u16)>,
}

struct Flight {
    id: usize,
    started: u32,
    counts: bool,
}

#[derive(Default)]
struct Model {
    now: u32,
    /// Whether each call since the circuit closed failed, and whether it was slow.
    log: Vec<[bool; 2]>,
    flights: Vec<Flight>,
    /// While it is not closed, the time of the next probe.
    next_probe: Option<u32>,
    latest_probe: Option<usize>,
    probing: bool,
    held: bool,
}

impl Model {
    fn state(&self) -> State {
        match self.next_probe {
            _ if self.held => State::Open,
            None => State::Closed,
            Some(at) if self.probing || at <= self.now => State::HalfOpen,
            Some(_) => State::Open,
        }
    }

    /// The wait, if the call is refused.
    fn start(&mut self, id: usize) -> Option<u32> {
        match self.next_probe {
            _ if self.held => return Some(COOLDOWN),
            Some(at) if at > self.now => return Some(at - self.now),
            Some(_) => {
                self.next_probe = Some(self.now + COOLDOWN);
                (self.latest_probe, self.probing) = (Some(id), true);
            }
            None => {}
        }
        let started = self.now;
        self.flights.push(Flight {
            id,
            started,
            counts: true,
        });
        None
    }

    fn end(&mut self, index: usize, end: End, limits: Limits) {
        let flight = self.flights.remove(index);
        let slow = self.now - flight.started >= SLOW;
        let failed = end == End::Outage || (end == End::Dropped && slow);
        if !flight.counts {
            return;
        }
        if self.next_probe.is_none() {
            if failed || end == End::Success {
                self.log.push([failed, slow]);
            }
            if self.is_past(limits) {
                self.forget(Some(self.now + COOLDOWN), false);
            }
        } else if end == End::Success {
            self.forget(None, false);
        } else if self.latest_probe == Some(flight.id) {
            self.next_probe = Some(self.now + if failed { COOLDOWN } else { 0 });
            self.probing = false;
        }
    }

    fn is_past(&self, limits: Limits) -> bool {
        let reached = |column: usize, bad: usize, calls: usize| {
            let latest = self.log.iter().rev().take(calls);
            self.log.len() >= calls && latest.filter(|call| call[column]).count() >= bad
        };
        let rate = |column, rate: Option<(u16, u16)>| {
            rate.is_some_and(|(bad, calls)| reached(column, bad.into(), calls.into()))
        };
        reached(0, limits.streak, limits.streak) || rate(0, limits.failures) || rate(1, limits.slow)
    }

    fn forget(&mut self, next_probe: Option<u32>, held: bool) {
        self.log.clear();
        self.flights.iter_mut().for_each(|f| f.counts = false);
        (self.next_probe, self.held, self.probing) = (next_probe, held, false);
    }
}

fn breaker(limits: Limits) -> BreakerLayer {
    let share = |bad, calls| f64::from(bad) / f64::from(calls);
    let mut layer = BreakerLayer::new()
        .consecutive_failures(limits.streak as u32)
        .cooldown(COOLDOWN * SECOND)
        .slow_call(SLOW * SECOND);
    if let Some((bad, calls)) = limits.failures {
        layer = layer.failure_rate(share(bad, calls), calls);
    }
    if let Some((bad, calls)) = limits.slow {
        layer = layer.slow_call_rate(share(bad, calls), calls);
    }
    layer
}

async fn replay(limits: Limits, events: Vec<Event>) {
    type Answer = Result<(), Failure>;
    let layer = breaker(limits);
    let service = layer.layer(service_fn(|answer: oneshot::Receiver<Answer>| {
        answer.map(Result::unwrap)
    }));
    let mut model = Model::default();
    let mut flights: Vec<(oneshot::Sender<Answer>, BoxFuture<'_, Answer>)> = Vec::new();

    for (id, event) in events.into_iter().enumerate() {
        match event {
            Event::Start => {
                let (answer, request) = oneshot::channel();
                let mut call = service.clone().oneshot(request).boxed();
                let refusal = (&mut call).now_or_never().map(Result::unwrap_err);
                let wait = refusal.and_then(|refusal| refusal.retry_after());
                assert_eq!(wait, model.start(id).map(|wait| wait * SECOND));
                flights.extend(wait.is_none().then_some((answer, call)));
            }
            Event::End(..) if flights.is_empty() => {}
            Event::End(index, end) => {
                let index = index % flights.len();
                model.end(index, end, limits);
                let (answer, call) = flights.remove(index);
                let result = match end {
                    End::Success => Some(Ok(())),
                    End::Outage => Some(Err(Failure::new(Code::Timeout, "scripted"))),
                    End::BadRequest => Some(Err(Failure::fatal("scripted"))),
                    End::Dropped => None,
                };
                if let Some(result) = result {
                    answer.send(result).unwrap();
                    let _ = call.await;
                }
            }
            Event::Wait(seconds) => {
                model.now += seconds;
                advance(seconds * SECOND).await;
            }
            Event::Open => {
                model.forget(None, true);
                layer.circuit().open();
            }
            Event::Reset => {
                model.forget(None, false);
                layer.circuit().reset();
            }
        }
        assert_eq!(layer.circuit().state(), model.state(), "after event {id}");
    }
}

fn limits() -> impl Strategy<Value = Limits> {
    let rate = || prop::option::of((1..6_u16).prop_flat_map(|calls| (1..=calls, Just(calls))));
    (1..5_usize, rate(), rate()).prop_map(|(streak, failures, slow)| Limits {
        streak,
        failures,
        slow,
    })
}

fn event() -> impl Strategy<Value = Event> {
    let ends = &[
        End::Success,
        End::Outage,
        End::Outage,
        End::BadRequest,
        End::Dropped,
    ][..];
    prop_oneof![
        40 => Just(Event::Start),
        30 => (0..9_usize, prop::sample::select(ends)).prop_map(|(n, end)| Event::End(n, end)),
        20 => (1..=COOLDOWN).prop_map(Event::Wait),
        1 => Just(Event::Open),
        2 => Just(Event::Reset),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_breaker_agrees_with_the_model(limits in limits(), events in prop::collection::vec(event(), 0..200)) {
        let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(unconstrained(replay(limits, events)));
    }
}
