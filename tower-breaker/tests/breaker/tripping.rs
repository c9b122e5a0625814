use std::{convert::Infallible, time::Duration};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_breaker::{BreakerLayer, State};
use tower_classify::{Class, Code, Failure};

use crate::fake::{BAD, DOWN, OK, Request, Rig, SECOND, downstream, is_refused};

#[tokio::test(start_paused = true)]
async fn five_failures_in_a_row_open_it_and_a_refusal_says_when_to_come_back() {
    let rig = Rig::new(BreakerLayer::new());
    assert_eq!(rig.after([DOWN, DOWN, DOWN, DOWN, OK]).await, State::Closed);
    assert_eq!(rig.after([DOWN; 4]).await, State::Closed);
    assert_eq!(rig.after([OK.failing(Code::Timeout)]).await, State::Open);

    sleep(10 * SECOND).await;
    let refusal = rig.call(OK).await.unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.class()),
        (Code::CircuitOpen, Class::Retryable)
    );
    assert_eq!(refusal.retry_after(), Some(20 * SECOND));
    assert_eq!(rig.arrivals(), 10);
}

#[tokio::test(start_paused = true)]
async fn bad_requests_and_early_cancels_are_neutral() {
    let rig = Rig::new(BreakerLayer::new().consecutive_failures(3));
    for _ in 0..5 {
        rig.cancel_after(1).await;
        assert_eq!(rig.after([BAD]).await, State::Closed);
    }
    assert_eq!(rig.after([DOWN, DOWN]).await, State::Closed);
    rig.cancel_after(1).await;
    assert_eq!(rig.after([DOWN]).await, State::Open);
}

#[tokio::test(start_paused = true)]
async fn refusals_and_reported_errors_are_neutral_and_pass_unchanged() {
    let rig = Rig::new(BreakerLayer::new().consecutive_failures(1));
    let refusals = Code::ALL.iter().filter(|code| code.is_refusal());
    for &code in refusals.chain([&Code::ToolError]) {
        assert_eq!(rig.call(OK.failing(code)).await.unwrap_err().code(), code);
        assert_eq!(rig.circuit().state(), State::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn hangs_open_it_when_the_only_timeout_is_outside() {
    let rig = Rig::new(BreakerLayer::new());
    for _ in 0..5 {
        rig.cancel_after(10).await;
    }
    assert_eq!(rig.circuit().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_failure_rate_opens_it_once_the_window_is_full() {
    let rig = Rig::new(BreakerLayer::new().failure_rate(0.5, 6));
    assert_eq!(rig.after([DOWN, OK, DOWN, OK, DOWN]).await, State::Closed);
    assert_eq!(rig.after([OK]).await, State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_rate_opens_it_though_every_call_succeeds() {
    let rig = Rig::new(
        BreakerLayer::new()
            .slow_call(2 * SECOND)
            .slow_call_rate(0.5, 4),
    );
    assert_eq!(rig.after([OK.after(1); 9]).await, State::Closed);
    assert_eq!(rig.after([OK.after(2)]).await, State::Closed);
    assert_eq!(rig.after([OK.after(2)]).await, State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_bad_response_counts_and_is_handed_on() {
    let layer = BreakerLayer::new()
        .consecutive_failures(2)
        .failure_of(|status: &u16| (*status == 503).then(|| Failure::retryable("503")));
    let service = layer.layer(service_fn(
        |status| async move { Ok::<_, Infallible>(status) },
    ));
    for status in [503, 200, 503, 503] {
        assert_eq!(service.clone().oneshot(status).await.unwrap(), status);
    }
    assert_eq!(layer.circuit().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_circuit_opened_by_hand_stays_open_until_it_is_reset() {
    let rig = Rig::new(BreakerLayer::new());
    rig.circuit().open();
    sleep(3600 * SECOND).await;
    assert_eq!((rig.after([OK]).await, rig.arrivals()), (State::Open, 0));
    rig.circuit().reset();
    rig.call(OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn huge_durations_do_not_overflow() {
    let layer = BreakerLayer::new()
        .cooldown(Duration::MAX)
        .slow_call(Duration::MAX);
    let rig = Rig::new(layer);
    rig.cancel_after(9).await;
    rig.after([DOWN; 5]).await;
    assert_eq!(
        rig.call(OK).await.unwrap_err().retry_after(),
        Some(Duration::MAX)
    );
}

#[tokio::test(start_paused = true)]
async fn the_gauge_gives_the_worst_state_among_the_circuits() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let gauge = || {
        let (key, _, _, value) = recorder.snapshotter().snapshot().into_vec().remove(0);
        let expected = metrics::Key::from_parts("tool_breaker_state", &[("tool", "mail")]);
        assert_eq!(key.key(), &expected);
        value
    };
    let service = BreakerLayer::new()
        .consecutive_failures(1)
        .named("mail")
        .per_key(|request: &Request| request.key)
        .layer(downstream(Default::default()));

    let steps = [
        (DOWN.to(1), 2.0),
        (DOWN.to(2), 2.0),
        (OK.to(1), 2.0),
        (BAD.to(2), 1.0),
        (OK.to(2), 0.0),
    ];
    for (request, state) in steps {
        assert!(!is_refused(service.clone(), request).await);
        assert_eq!(gauge(), DebugValue::Gauge(state.into()));
        sleep(30 * SECOND).await;
    }
}

#[test]
fn impossible_options_are_refused() {
    let options: [fn() -> BreakerLayer; 5] = [
        || BreakerLayer::new().consecutive_failures(0),
        || BreakerLayer::new().failure_rate(0.0, 9),
        || BreakerLayer::new().failure_rate(50.0, 9),
        || BreakerLayer::new().failure_rate(0.5, 0),
        || BreakerLayer::new().slow_call_rate(f64::NAN, 9),
    ];
    assert!(
        options
            .into_iter()
            .all(|set| std::panic::catch_unwind(set).is_err())
    );
}
