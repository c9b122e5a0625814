use std::{future::poll_fn, time::Duration};

use futures_util::poll;
use tokio::time::{Instant, advance, sleep, timeout};
use tower::{
    Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit, util::BoxCloneService,
};
use tower_classify::{Class, Failure};
use tower_deadline::{Deadline, DeadlineLayer, scope};

use crate::fake::{FOREVER, SECOND, sleeper, timeout_of};

type Limited = Deadline<ConcurrencyLimit<BoxCloneService<Duration, (), Failure>>>;

/// A service with one slot, which another caller holds for `busy`.
async fn occupied(limit: Duration, busy: Duration) -> Limited {
    let service = ConcurrencyLimit::new(sleeper(), 1);
    let mut other = service.clone();
    tokio::spawn(other.ready().await.unwrap().call(busy));
    DeadlineLayer::new(limit).layer(service)
}

async fn send(service: &mut Limited, time: Duration) -> Result<(), Failure> {
    let ready = service.ready().await.expect("readiness should not fail");
    ready.call(time).await
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_not_ready_fails_the_call_as_not_sent_and_serves_a_later_one() {
    let mut service = occupied(SECOND, 10 * SECOND).await;
    for _ in 0..2 {
        let ended = timeout_of(send(&mut service, Duration::ZERO)).await;
        assert_eq!(ended, (Class::Retryable, SECOND));
    }
    sleep(10 * SECOND).await;
    send(&mut service, SECOND).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_readiness_is_part_of_the_limit() {
    let mut service = occupied(5 * SECOND, 3 * SECOND).await;
    let ended = timeout_of(send(&mut service, FOREVER)).await;
    assert_eq!(ended, (Class::Ambiguous, 5 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn the_time_between_readiness_and_the_call_is_not() {
    let mut service = occupied(5 * SECOND, 3 * SECOND).await;
    service.ready().await.unwrap();
    sleep(60 * SECOND).await;
    send(&mut service, 2 * SECOND).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_wait_is_not_charged_to_the_next_call() {
    // The caller comes back before or after the old limit, and before or after the slot is free.
    for (away, busy) in [(7, 2), (7, 9), (60, 2), (60, 62)] {
        let mut service = occupied(10 * SECOND, busy * SECOND).await;
        assert!(timeout(SECOND, service.ready()).await.is_err());
        sleep(away * SECOND).await;
        send(&mut service, 9 * SECOND).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_ambient_deadline_ends_the_wait_too() {
    let mut service = occupied(9 * SECOND, FOREVER).await;
    let call = scope(Instant::now() + SECOND, send(&mut service, SECOND));
    assert_eq!(timeout_of(call).await, (Class::Retryable, SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_jumps_to_the_deadline_ends_the_wait() {
    let mut service = occupied(9 * SECOND, FOREVER).await;
    let mut ready = poll_fn(|cx| service.poll_ready(cx));
    assert!(poll!(&mut ready).is_pending());
    advance(9 * SECOND).await;
    assert!(poll!(&mut ready).is_ready());
    assert!(poll!(&mut ready).is_ready());
}

#[tokio::test(start_paused = true)]
async fn nested_layers_give_up_at_the_sooner_limit() {
    for (outer, inner) in [(2, 9), (9, 2), (2, 2)] {
        let inner = occupied(inner * SECOND, FOREVER).await;
        let call = DeadlineLayer::new(outer * SECOND)
            .layer(inner)
            .oneshot(SECOND);
        assert_eq!(timeout_of(call).await, (Class::Retryable, 2 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_in_a_buffer_counts_as_sent_and_one_outside_does_not() {
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(SECOND))
        .buffer(1)
        .service(occupied(FOREVER, FOREVER).await);
    let call = || timeout_of(service.clone().oneshot(SECOND));
    let (taken, queued, outside) = tokio::join!(biased; call(), call(), call());
    assert_eq!(taken, (Class::Ambiguous, SECOND));
    assert_eq!(queued, (Class::Ambiguous, SECOND));
    assert_eq!(outside, (Class::Retryable, SECOND));
}

#[tokio::test(start_paused = true)]
async fn the_inner_service_need_not_be_clone() {
    let mut service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(SECOND))
        .rate_limit(1, 60 * SECOND)
        .service(sleeper());
    let first = service.ready().await.unwrap().call(Duration::ZERO);
    first.await.unwrap();
    let ended = timeout_of(service.oneshot(Duration::ZERO)).await;
    assert_eq!(ended, (Class::Retryable, SECOND));
}

#[tokio::test(start_paused = true)]
async fn waits_that_the_parent_gave_up_are_not_charged_to_the_childs_next_call() {
    let child = occupied(10 * SECOND, 9 * SECOND + SECOND / 2).await;
    let mut parent = DeadlineLayer::new(3 * SECOND).layer(child);
    for succeeds in [false, false, false, true] {
        let call = parent.ready().await.unwrap().call(2 * SECOND);
        assert_eq!(call.await.is_ok(), succeeds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_not_sent_gives_its_place_in_the_queue_back() {
    for original_waits in [true, false] {
        let mut waiter = occupied(SECOND, 2 * SECOND).await;
        let mut other = waiter.clone();
        if !original_waits {
            std::mem::swap(&mut waiter, &mut other);
        }
        send(&mut waiter, Duration::ZERO).await.unwrap_err();
        sleep(2 * SECOND).await;
        send(&mut other, Duration::ZERO).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_runtime_that_stalls_does_not_start_the_wait_over() {
    for stalls in [&[3, 3, 3][..], &[8, 1], &[60]] {
        let mut service = occupied(9 * SECOND, FOREVER).await;
        let mut ready = poll_fn(|cx| service.poll_ready(cx));
        for &stall in stalls {
            assert!(poll!(&mut ready).is_pending());
            advance(stall * SECOND).await;
        }
        assert!(poll!(&mut ready).is_ready(), "{stalls:?}");
    }
}
