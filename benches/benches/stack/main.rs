//! The deadline, retry and breaker layers, together and alone, beside their peers.
//!
//! "Stack" is deadline → retry → breaker → deadline. "Ready" is a service that answers at once, and
//! "pending" one that yields once, as I/O does. "Loose parts" are tower's timeout, retry and
//! `TpsBudget`, with recloser.

mod downstream;
mod loose;
mod stacks;

use std::{
    hint::black_box,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use benches::Comparison;
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, ServiceExt, retry::Retry, timeout::Timeout};
use tower_breaker::BreakerLayer;
use tower_classify::Failure;
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;

use crate::{
    downstream::{Behaviour, Downstream, Fault},
    loose::{Budgeted, Reclosing},
    stacks::{ATTEMPT, Stack, loose_parts, ours, tower_resilience},
};

const RESILIENCE: &str = "tower-resilience";
const LOOSE: &str = "loose parts";

fn main() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    whole_stack(&runtime, "ready", Behaviour::Ready, Some([1.0, 1.0]));
    whole_stack(&runtime, "pending", Behaviour::Pending, Some([1.9, 1.17]));
    two_threads("ready", Behaviour::Ready, Some(1.0));
    two_threads("pending", Behaviour::Pending, None);
    layers_alone(&runtime);
    whole_stack(&runtime, "rejected", Behaviour::Rejects, None);
    whole_stack(&runtime, "circuit open", Behaviour::Down, None);

    // The backoff takes no time on a paused clock. Pausing slows every later clock read in the
    // process, so this goes last.
    runtime.block_on(async { tokio::time::pause() });
    whole_stack(&runtime, "one retry", Behaviour::Flaky, None);
}

/// The `targets` are for tower-resilience and for the loose parts.
fn whole_stack(runtime: &Runtime, case: &str, behaviour: Behaviour, targets: Option<[f64; 2]>) {
    let succeeds = !matches!(behaviour, Behaviour::Rejects | Behaviour::Down);
    let resilience = timed(runtime, tower_resilience(behaviour), succeeds);
    let loose = timed(runtime, loose_parts(behaviour), succeeds);
    let ours = timed(runtime, ours(behaviour), succeeds);
    Comparison::new(format!("stack, {case}"), ours)
        .against(RESILIENCE, targets.map(|it| it[0]), resilience)
        .against(LOOSE, targets.map(|it| it[1]), loose)
        .run();
}

fn two_threads(case: &str, behaviour: Behaviour, target: Option<f64>) {
    let runtime = &Builder::new_multi_thread().enable_time().build().unwrap();
    let resilience = timed_on_two_threads(runtime, tower_resilience(behaviour));
    let loose = timed_on_two_threads(runtime, loose_parts(behaviour));
    let ours = timed_on_two_threads(runtime, ours(behaviour));
    Comparison::new(format!("stack, two threads, {case}"), ours)
        .against(RESILIENCE, target, resilience)
        .against(LOOSE, target, loose)
        .run();
}

fn layers_alone(runtime: &Runtime) {
    let ours = Downstream::<Failure>::new;
    let theirs = Downstream::<Fault>::new;

    let breaker = BreakerLayer::new().layer(ours(Behaviour::Ready));
    let recloser = Reclosing::new(theirs(Behaviour::Ready));
    Comparison::new("breaker, ready", timed(runtime, breaker, true))
        .against("recloser", 1.0, timed(runtime, recloser, true))
        .run();

    let retry = RetryLayer::new().layer(ours(Behaviour::Ready));
    let tower = Retry::new(Budgeted::new(), theirs(Behaviour::Ready));
    Comparison::new("retry, ready", timed(runtime, retry, true))
        .against("tower with TpsBudget", 1.0, timed(runtime, tower, true))
        .run();

    for (case, behaviour) in [("ready", Behaviour::Ready), ("pending", Behaviour::Pending)] {
        let deadline = DeadlineLayer::new(ATTEMPT).layer(ours(behaviour));
        let timeout = Timeout::new(theirs(behaviour), ATTEMPT);
        Comparison::new(format!("deadline, {case}"), timed(runtime, deadline, true))
            .against("tower's timeout", None, timed(runtime, timeout, true))
            .run();
    }
}

/// Runs on a task, as a server does: a bare `block_on` would add a turn of the driver to each yield.
fn timed(runtime: &Runtime, stack: impl Stack, succeeds: bool) -> impl FnMut(u64) -> Duration {
    move |calls| {
        let start = Instant::now();
        let task = runtime.spawn(drive(stack.clone(), calls, succeeds));
        runtime.block_on(task).unwrap();
        start.elapsed()
    }
}

/// Each thread makes all of the calls, through its own clone of one stack.
fn timed_on_two_threads(runtime: &Runtime, stack: impl Stack) -> impl FnMut(u64) -> Duration {
    move |calls| {
        let together = &Barrier::new(2);
        thread::scope(|scope| {
            let threads = [stack.clone(), stack.clone()].map(|stack| {
                scope.spawn(move || {
                    together.wait();
                    let start = Instant::now();
                    runtime.block_on(drive(stack, calls, true));
                    start.elapsed()
                })
            });
            let [first, second] = threads.map(|thread| thread.join().unwrap());
            first.max(second)
        })
    }
}

async fn drive(mut stack: impl Stack, calls: u64, succeeds: bool) {
    for request in 0..calls {
        assert!(stack.ready().await.is_ok());
        let result = stack.call(black_box(request)).await;
        assert_eq!(black_box(result).is_ok(), succeeds);
    }
}
