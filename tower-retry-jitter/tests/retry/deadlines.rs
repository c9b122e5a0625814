use std::time::Duration;

use tokio::time::{advance, sleep};
use tower::{Layer, Service, ServiceBuilder, ServiceExt};
use tower_classify::{Class, Code, Effect, Failure};
use tower_deadline::{DeadlineLayer, IdleLayer};

use crate::fake::{HANG, OK, SECOND, Script, after, come_back_in, eager, fail};

async fn call_within(limit: Duration, effect: Effect, script: &Script) -> Result<usize, Failure> {
    let service = DeadlineLayer::new(limit).layer(eager(effect).layer(script.clone()));
    service.oneshot(()).await
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_a_floor() {
    let script = Script::new([come_back_in(3 * SECOND), OK]);
    call_within(10 * SECOND, Effect::Write, &script)
        .await
        .unwrap();
    assert_eq!(script.arrivals(), [0.0, 3.0]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_the_deadline_returns_at_once_with_the_hint() {
    for wait in [10 * SECOND, 3 * 86_400 * SECOND, Duration::MAX] {
        let script = Script::new([come_back_in(wait), OK]);
        let failure = call_within(10 * SECOND, Effect::Write, &script)
            .await
            .unwrap_err();
        assert_eq!(
            (failure.code(), failure.class()),
            (Code::RateLimited, Class::Retryable)
        );
        assert_eq!(failure.retry_after(), Some(wait));
        assert_eq!(script.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_minute_is_the_longest_wait_only_without_a_deadline() {
    let script = |seconds: u32| Script::new([come_back_in(seconds * SECOND), OK]);
    let layer = eager(Effect::Write);
    assert!(layer.layer(script(60)).oneshot(()).await.is_ok());
    assert!(layer.layer(script(61)).oneshot(()).await.is_err());
    assert!(
        call_within(300 * SECOND, Effect::Write, &script(61))
            .await
            .is_ok()
    );
}

#[tokio::test(start_paused = true)]
async fn a_cut_in_mid_attempt_is_ambiguous() {
    let script = Script::new([fail(Code::Unavailable), HANG]);
    let failure = call_within(5 * SECOND, Effect::Write, &script)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Ambiguous)
    );
    assert_eq!(script.elapsed(), 5 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_backoff_that_wakes_too_late_sends_nothing_and_stays_definite() {
    let script = Script::new([come_back_in(3 * SECOND), OK]);
    let stall = async {
        sleep(SECOND).await;
        advance(60 * SECOND).await;
    };
    let (result, ()) = tokio::join!(call_within(5 * SECOND, Effect::Write, &script), stall);
    assert_eq!(result.unwrap_err().class(), Class::Retryable);
    assert_eq!(script.attempts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_readiness_ends_at_the_deadline_with_the_last_real_failure() {
    for (code, effect) in [
        (Code::RateLimited, Effect::Write),
        (Code::Failed, Effect::Idempotent),
    ] {
        let script = Script::new([after(1, fail(code))]);
        let limited = tower::limit::ConcurrencyLimit::new(script.clone(), 1);
        let mut hog = limited.clone();
        let mut service = DeadlineLayer::new(5 * SECOND).layer(eager(effect).layer(limited));

        let call = service.ready().await.unwrap().call(());
        let (_slot, result) = tokio::join!(biased; hog.ready(), call);
        let failure = result.unwrap_err();
        assert_eq!((failure.code(), failure.class()), (code, code.class()));
        assert_eq!((script.attempts(), script.elapsed()), (1, 5 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_gets_its_own_limit_within_the_total() {
    let script = Script::new([HANG]);
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(25 * SECOND))
        .layer(eager(Effect::Read).max_attempts(9))
        .layer(DeadlineLayer::new(10 * SECOND))
        .service(script.clone());
    assert_eq!(service.oneshot(()).await.unwrap_err().code(), Code::Timeout);
    assert_eq!(script.arrivals(), [0.0, 10.0, 20.0]);
    assert_eq!(script.elapsed(), 25 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn nested_layers_do_not_multiply_when_a_deadline_cuts_the_inner_one_off() {
    let slow_failure = after(2, fail(Code::Unavailable));
    for (step, attempts) in [(slow_failure, 3), (come_back_in(9 * SECOND), 1), (HANG, 3)] {
        let script = Script::new([step]);
        let service = ServiceBuilder::new()
            .layer(eager(Effect::Read))
            .layer(DeadlineLayer::new(5 * SECOND))
            .layer(eager(Effect::Read))
            .service(script.clone());
        service.oneshot(()).await.unwrap_err();
        assert_eq!(script.attempts(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn nor_when_an_idle_limit_does() {
    let script = Script::new([fail(Code::Unavailable), come_back_in(9 * SECOND)]);
    let service = ServiceBuilder::new()
        .layer(eager(Effect::Read))
        .layer(IdleLayer::new(5 * SECOND))
        .layer(eager(Effect::Read))
        .service(script.clone());
    service.oneshot(()).await.unwrap_err();
    assert_eq!(script.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_calls_retries_do_not_mark_a_later_timeout() {
    let script = Script::new([fail(Code::Unavailable), OK, HANG]);
    call_within(SECOND, Effect::Read, &script).await.unwrap();
    let failure = call_within(SECOND, Effect::Read, &script)
        .await
        .unwrap_err();
    assert!(failure.allows_retries());
}
