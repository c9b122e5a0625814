//! deadline → retry → breaker → deadline, over a service that misbehaves.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{
    Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit, service_fn,
    util::BoxCloneService,
};
use tower_breaker::{BreakerLayer, State};
use tower_classify::{Class, Code, Effect, Failure};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;

const SECOND: Duration = Duration::from_secs(1);

type Boxed = BoxCloneService<(), (), Failure>;

fn stack<S>(total: Duration, effect: Effect, breaker: &BreakerLayer, inner: S) -> Boxed
where
    S: Service<(), Response = (), Error = Failure, Future: Send> + Clone + Send + 'static,
{
    ServiceBuilder::new()
        .boxed_clone()
        .layer(DeadlineLayer::new(total))
        .layer(RetryLayer::new().effect(effect))
        .layer(breaker)
        .layer(DeadlineLayer::new(10 * SECOND))
        .service(inner)
}

/// A service that hangs, and the count of requests that reached it.
fn hanging() -> (Boxed, Arc<AtomicUsize>) {
    let arrivals = Arc::new(AtomicUsize::new(0));
    let count = arrivals.clone();
    let service = service_fn(move |()| {
        count.fetch_add(1, Relaxed);
        pending()
    });
    (service.boxed_clone(), arrivals)
}

#[tokio::test(start_paused = true)]
async fn doubt_survives_the_breaker_opening_between_attempts() {
    let (breaker, (hangs, arrivals)) = (BreakerLayer::new().consecutive_failures(1), hanging());
    let service = stack(30 * SECOND, Effect::Idempotent, &breaker, hangs);
    for class in [Class::Ambiguous, Class::Retryable] {
        let failure = service.clone().oneshot(()).await.unwrap_err();
        assert_eq!(
            (failure.code(), failure.class()),
            (Code::CircuitOpen, class)
        );
    }
    assert_eq!(arrivals.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn only_a_caller_who_waited_long_counts_against_the_breaker() {
    for (total, state) in [(1, State::Closed), (6, State::Open)] {
        let breaker = BreakerLayer::new().consecutive_failures(1);
        let service = stack(total * SECOND, Effect::Read, &breaker, hanging().0);
        assert_eq!(service.oneshot(()).await.unwrap_err().code(), Code::Timeout);
        assert_eq!(breaker.circuit().state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_to_a_service_that_never_gets_ready_ends_on_time_as_not_sent() {
    let (hangs, arrivals) = hanging();
    let mut full = ConcurrencyLimit::new(hangs, 1);
    full.ready().await.unwrap();
    for total in [5, 10, 15, 25] {
        let service = stack(
            total * SECOND,
            Effect::Write,
            &BreakerLayer::new(),
            full.clone(),
        );
        let start = Instant::now();
        let failure = service.oneshot(()).await.unwrap_err();
        assert_eq!(
            (failure.code(), failure.class()),
            (Code::Timeout, Class::Retryable)
        );
        assert_eq!(start.elapsed(), total * SECOND);
    }
    assert_eq!(arrivals.load(Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_gave_up_waiting_takes_no_capacity_and_no_time_from_later_calls() {
    let slow = service_fn(|()| async {
        sleep(2 * SECOND).await;
        Ok(())
    });
    let limited = ConcurrencyLimit::new(slow, 1);
    let hog = limited.clone().ready_oneshot().await.unwrap();
    let service = stack(
        3 * SECOND,
        Effect::Write,
        &BreakerLayer::new(),
        limited.clone(),
    );

    // One instance waits again and again, so that the inner limit of 10 s is all but used up.
    let mut patient = service.clone();
    for _ in 0..3 {
        patient.ready().await.unwrap().call(()).await.unwrap_err();
    }
    drop(hog);
    patient.ready().await.unwrap().call(()).await.unwrap();
    service.oneshot(()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_outage_reaches_the_service_with_under_a_tenth_of_the_calls() {
    let arrivals = AtomicUsize::new(0);
    let down = service_fn(|()| async {
        arrivals.fetch_add(1, Relaxed);
        Err::<(), _>(Failure::retryable("down"))
    });
    let service = RetryLayer::new().layer(BreakerLayer::new().layer(down));
    for _ in 0..1000 {
        service.clone().oneshot(()).await.unwrap_err();
        sleep(SECOND).await;
    }
    assert!((30..100).contains(&arrivals.load(Relaxed)));
}
