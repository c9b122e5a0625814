use std::cell::Cell;

use futures_util::{StreamExt, stream};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Code, Effect, Failure};
use tower_retry_jitter::{Budget, RetryLayer};

use crate::fake::{HANG, OK, SECOND, Script, come_back_in, eager, fail};

#[tokio::test(start_paused = true)]
async fn a_total_outage_draws_at_most_a_tenth_more_attempts_even_after_good_times() {
    let layer = RetryLayer::new();
    let (healthy, down) = (Script::new([OK]), Script::new([fail(Code::Unavailable)]));
    for script in [&healthy, &down] {
        for _ in 0..10_000 {
            let _ = layer.clone().layer(script.clone()).oneshot(()).await;
        }
    }
    assert!((10_001..=11_000).contains(&down.attempts()));
}

#[tokio::test(start_paused = true)]
async fn at_twenty_percent_faults_no_retry_is_refused() {
    fastrand::seed(4);
    let service = RetryLayer::new().layer(service_fn(|attempts: &Cell<u32>| {
        attempts.set(attempts.get() + 1);
        let fails = fastrand::f64() < 0.2;
        async move {
            if fails {
                return Err(Failure::retryable("busy"));
            }
            tokio::time::sleep(SECOND).await;
            Ok(())
        }
    }));
    let attempts = vec![Cell::new(0); 10_000];
    stream::iter(&attempts)
        .for_each_concurrent(1000, |attempts| async {
            let result = service.clone().oneshot(attempts).await;
            assert!(result.is_ok() || attempts.get() == 3);
        })
        .await;
}

#[tokio::test(start_paused = true)]
async fn only_successes_refill_the_budget_and_only_up_to_its_reserve() {
    let budget = Budget::new(2, 0.5);
    let layer = eager(Effect::Read).budget(budget.clone());
    for (step, calls, left) in [
        (come_back_in(3600 * SECOND), 1, 2),
        (fail(Code::Unavailable), 1, 0),
        (fail(Code::Rejected), 9, 0),
        (OK, 2, 1),
        (OK, 9, 2),
    ] {
        for _ in 0..calls {
            let _ = layer.layer(Script::new([step.clone()])).oneshot(()).await;
        }
        assert_eq!(budget.available(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn retries_hedges_and_refusals_are_counted() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let layer = eager(Effect::Read)
        .budget(Budget::new(3, 0.0))
        .hedge_after(SECOND)
        .named("search");
    let down = || fail(Code::Unavailable);
    for steps in [[HANG, OK], [down(), down()], [down(), OK]] {
        let _ = layer.layer(Script::new(steps)).oneshot(()).await;
    }

    let snapshot = recorder.snapshotter().snapshot().into_vec();
    for (name, count) in [
        ("tool_hedges_total", 1),
        ("tool_retries_total", 2),
        ("tool_retries_refused_total", 1),
    ] {
        let key = metrics::Key::from_parts(name, &[("tool", "search")]);
        let metric = snapshot.iter().find(|metric| metric.0.key() == &key);
        assert_eq!(metric.unwrap().3, DebugValue::Counter(count), "{name}");
    }
}

#[test]
#[should_panic = "zero or more"]
fn a_deposit_that_is_not_a_number_is_refused() {
    Budget::new(1, f64::NAN);
}
