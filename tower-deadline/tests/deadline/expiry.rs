use std::{error::Error, future::pending, io, pin::pin, sync::Arc, time::Duration};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_classify::{Class, Failure};
use tower_deadline::{DeadlineLayer, scope};

use crate::fake::{FOREVER, SECOND, limited, sleeper, timeout_of};

#[tokio::test(start_paused = true)]
async fn a_call_that_was_sent_times_out_as_ambiguous() {
    let service = DeadlineLayer::new(2 * SECOND).layer(sleeper());
    assert!(service.clone().oneshot(SECOND).await.is_ok());
    assert!(service.clone().oneshot(2 * SECOND).await.is_ok());
    let ended = timeout_of(service.oneshot(3 * SECOND)).await;
    assert_eq!(ended, (Class::Ambiguous, 2 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn the_time_runs_from_the_call_and_not_from_the_first_poll() {
    let mut service = DeadlineLayer::new(3 * SECOND).layer(sleeper());
    let call = service.ready().await.unwrap().call(FOREVER);
    sleep(2 * SECOND).await;
    assert_eq!(timeout_of(call).await, (Class::Ambiguous, SECOND));
}

#[tokio::test(start_paused = true)]
async fn expiry_drops_the_call_even_if_the_caller_keeps_the_future() {
    let socket = Arc::new(());
    let mut service = DeadlineLayer::new(SECOND).layer(service_fn(|socket| async move {
        let _socket: Arc<()> = socket;
        pending::<Result<(), Failure>>().await
    }));
    let mut call = pin!(service.ready().await.unwrap().call(socket.clone()));
    timeout_of(&mut call).await;
    assert_eq!(Arc::strong_count(&socket), 1);
}

#[tokio::test(start_paused = true)]
async fn a_spent_deadline_sends_nothing() {
    let untouchable = service_fn(|()| -> std::future::Ready<Result<(), Failure>> {
        panic!("the request was sent")
    });
    let now = Instant::now();
    let not_sent = (Class::Retryable, Duration::ZERO);
    for layer in [DeadlineLayer::new(Duration::ZERO), DeadlineLayer::at(now)] {
        let call = layer.layer(untouchable).oneshot(());
        assert_eq!(timeout_of(call).await, not_sent);
    }
    let call = DeadlineLayer::new(SECOND).layer(untouchable).oneshot(());
    assert_eq!(timeout_of(scope(now, call)).await, not_sent);
}

#[tokio::test(start_paused = true)]
async fn an_absolute_deadline_is_shared_by_all_calls() {
    let service = DeadlineLayer::at(Instant::now() + 3 * SECOND).layer(sleeper());
    service.clone().oneshot(2 * SECOND).await.unwrap();
    let ended = timeout_of(service.oneshot(2 * SECOND)).await;
    assert_eq!(ended, (Class::Ambiguous, SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_request_can_shorten_the_limit_but_not_extend_it() {
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(5 * SECOND).per_request(|at: &Option<Instant>| *at))
        .service_fn(|_| pending::<Result<(), Failure>>());
    for (asked, given) in [(Some(2), 2), (Some(9), 5), (None, 5)] {
        let at = asked.map(|seconds| Instant::now() + seconds * SECOND);
        let (_, took) = timeout_of(service.clone().oneshot(at)).await;
        assert_eq!(took, given * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn huge_limits_do_not_overflow() {
    let seconds = [u64::MAX, i64::MAX as u64, 1 << 62, 1 << 40];
    for limit in seconds.map(|seconds| Duration::new(seconds, 999_999_999)) {
        let call = DeadlineLayer::new(limit).layer(sleeper()).oneshot(SECOND);
        call.await.unwrap();
    }

    let steps = (0..94).rev().map(|bit| Duration::from_nanos_u128(1 << bit));
    let end_of_time = steps.fold(Instant::now(), |at, step| {
        at.checked_add(step).unwrap_or(at)
    });
    let service = DeadlineLayer::at(end_of_time).layer(sleeper());
    service.oneshot(SECOND).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_call_that_uses_up_the_tasks_budget_on_every_poll_still_times_out() {
    let busy = async {
        for _ in 0..100_000 {
            tokio::task::consume_budget().await;
        }
        Ok(())
    };
    let clock = tokio::spawn(tokio::time::advance(2 * SECOND));
    let (class, _) = timeout_of(limited(SECOND, busy)).await;
    assert_eq!(class, Class::Ambiguous);
    clock.await.unwrap();
}

#[tokio::test]
async fn a_foreign_error_is_ambiguous_and_kept_as_the_source() {
    let service = service_fn(|()| async { Err::<(), _>(io::Error::other("reset")) });
    let call = DeadlineLayer::new(SECOND).layer(service).oneshot(());
    let failure = call.await.unwrap_err();
    assert_eq!(failure.class(), Class::Ambiguous);
    assert!(failure.source().unwrap().is::<io::Error>());
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_counted_once_by_the_layer_that_ended_the_call() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let service = ServiceBuilder::new()
        .layer(DeadlineLayer::new(2 * SECOND).named("outer"))
        .layer(DeadlineLayer::new(9 * SECOND).named("inner"))
        .service(sleeper());
    service.clone().oneshot(SECOND).await.unwrap();
    timeout_of(service.oneshot(FOREVER)).await;

    let [(key, _, _, value)] = &recorder.snapshotter().snapshot().into_vec()[..] else {
        panic!("there should be one metric");
    };
    let expected = metrics::Key::from_parts("tool_timeouts_total", &[("tool", "outer")]);
    assert_eq!((key.key(), value), (&expected, &DebugValue::Counter(1)));
}
