//! The deadline, retry and breaker layers allocate nothing on a call that succeeds.

use std::{alloc::System, future::poll_fn, mem, sync::Arc, task::Poll, time::Duration};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};
use tower_breaker::BreakerLayer;
use tower_classify::{Effect, Failure};
use tower_deadline::{DeadlineLayer, IdleLayer};
use tower_retry_jitter::RetryLayer;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const LIMIT: Duration = Duration::from_secs(3600);

/// Answers at once, or after yielding once as I/O does.
async fn answer(mut yields: bool) -> Result<(), Failure> {
    poll_fn(|cx| {
        if mem::take(&mut yields) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    })
    .await
}

async fn allocations(service: impl Service<bool, Error = Failure> + Clone) -> usize {
    // The first call may make a key's circuit, or set up the runtime's timer.
    assert!(service.clone().oneshot(true).await.is_ok());
    let region = Region::new(ALLOCATOR);
    for yields in [false, true].into_iter().cycle().take(200) {
        assert!(service.clone().oneshot(yields).await.is_ok());
    }
    let change = region.change();
    change.allocations + change.reallocations
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let downstream = service_fn(answer);
    let boxing = downstream.map_future(Box::pin);
    assert_eq!(allocations(boxing).await, 200, "the count is broken");

    let defaults = ServiceBuilder::new()
        .layer(DeadlineLayer::new(LIMIT))
        .layer(RetryLayer::new())
        .layer(BreakerLayer::new())
        .layer(DeadlineLayer::new(LIMIT / 2));
    assert_eq!(allocations(defaults.service(downstream)).await, 0);

    let name = Arc::<str>::from("search");
    let breaker = BreakerLayer::new()
        .failure_rate(0.5, 20)
        .slow_call_rate(0.5, 20);
    let breaker = breaker
        .slow_call(LIMIT)
        .per_key(|_: &bool| "host")
        .on_change(|_, _| {});
    let every_option = ServiceBuilder::new()
        .layer(
            DeadlineLayer::new(LIMIT)
                .per_request(|_: &bool| None)
                .named(name),
        )
        .layer(
            RetryLayer::new()
                .effect(Effect::Read)
                .hedge_after(LIMIT)
                .on_retry(|_| {}),
        )
        .layer(breaker)
        .layer(BreakerLayer::new().unready_while_open().on_change(|_| {}))
        .layer(IdleLayer::new(LIMIT));
    assert_eq!(allocations(every_option.service(downstream)).await, 0);
}
