use std::{error::Error, io, sync::Mutex};

use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Class, Code, Effect, Failure};
use tower_retry_jitter::{Budget, RetryLayer};

use crate::fake::{OK, SECOND, Script, come_back_in, eager, fail};

#[tokio::test(start_paused = true)]
async fn class_and_effect_decide_what_is_retried() {
    let effects = [Effect::Read, Effect::Idempotent, Effect::Write];
    for (code, attempts) in [
        (Code::Unavailable, [3, 3, 3]),
        (Code::Timeout, [3, 3, 1]),
        (Code::Rejected, [1, 1, 1]),
        (Code::ToolError, [1, 1, 1]),
    ] {
        for (effect, attempts) in effects.into_iter().zip(attempts) {
            let script = Script::new([fail(code)]);
            let call = eager(effect).layer(script.clone()).oneshot(());
            let failure = call.await.unwrap_err();
            assert_eq!((failure.code(), failure.class()), (code, code.class()));
            assert_eq!(script.attempts(), attempts, "{code} for {effect:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_an_unknown_error_is_not_retried() {
    let attempts = Mutex::new(0);
    let service = service_fn(|()| async {
        *attempts.lock().unwrap() += 1;
        Err::<(), _>(io::Error::other("reset"))
    });
    let failure = RetryLayer::new()
        .layer(service)
        .oneshot(())
        .await
        .unwrap_err();
    assert_eq!(failure.class(), Class::Ambiguous);
    assert!(failure.source().unwrap().is::<io::Error>());
    assert_eq!(*attempts.lock().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_passes_up_unchanged_after_one_call() {
    for &code in Code::ALL.iter().filter(|code| code.is_refusal()) {
        let script = Script::new([fail(code), OK]);
        let call = eager(Effect::Read).layer(script.clone()).oneshot(());
        let failure = call.await.unwrap_err();
        assert_eq!((failure.code(), failure.class()), (code, code.class()));
        assert_eq!(script.attempts(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn doubt_sticks_to_anything_but_a_read() {
    let endings = [
        fail(Code::RateLimited),
        fail(Code::Unauthorized),
        fail(Code::CircuitOpen),
        come_back_in(3600 * SECOND),
    ];
    for ending in endings {
        let last = ending.1.clone().unwrap();
        for (effect, class) in [
            (Effect::Idempotent, Class::Ambiguous),
            (Effect::Read, last.class()),
        ] {
            let script = Script::new([fail(Code::Timeout), ending.clone()]);
            let failure = eager(effect).layer(script).oneshot(()).await.unwrap_err();
            assert_eq!((failure.code(), failure.class()), (last.code(), class));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn doubt_outlasts_a_spent_budget() {
    let script = Script::new([fail(Code::Timeout), fail(Code::RateLimited), OK]);
    let layer = eager(Effect::Idempotent).budget(Budget::new(1, 0.0));
    let failure = layer.layer(script).oneshot(()).await.unwrap_err();
    assert_eq!(failure.class(), Class::Ambiguous);
}

#[tokio::test(start_paused = true)]
async fn a_success_ends_the_doubt() {
    let script = Script::new([fail(Code::Timeout), fail(Code::RateLimited), OK]);
    let call = eager(Effect::Idempotent).layer(script).oneshot(());
    assert_eq!(call.await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_write_stops_at_its_first_ambiguous_attempt() {
    let script = Script::new([fail(Code::Unavailable), fail(Code::Failed), OK]);
    let call = eager(Effect::Write).layer(script.clone()).oneshot(());
    assert_eq!(call.await.unwrap_err().class(), Class::Ambiguous);
    assert_eq!(script.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn nested_layers_do_not_multiply() {
    for (inner_attempts, total) in [(3, 3), (2, 2), (1, 3)] {
        let script = Script::new([fail(Code::Unavailable)]);
        let inner = RetryLayer::new()
            .max_attempts(inner_attempts)
            .layer(script.clone());
        let erased = inner.map_err(|failure: Failure| tower::BoxError::from(failure));
        let failure = RetryLayer::new()
            .layer(erased)
            .oneshot(())
            .await
            .unwrap_err();
        assert_eq!(failure.class(), Class::Retryable);
        assert_eq!(script.attempts(), total);
    }
}

#[test]
#[should_panic = "at least 1"]
fn zero_attempts_are_refused() {
    let _ = RetryLayer::new().max_attempts(0);
}
