use std::{future::ready, io, time::Duration};

use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer, ServiceExt};
use tower_classify::{Class, Code, Effect, Failure};
use tower_retry_jitter::{Budget, RetryLayer, retry};

use crate::fake::{OK, SECOND, Script, come_back_in, eager, fail};

/// Neither `Clone` nor an `Error`.
#[derive(Debug, PartialEq)]
enum Own {
    Busy(u32),
    Gone,
}

#[tokio::test(start_paused = true)]
async fn it_retries_what_is_accepted_and_gives_the_last_error_back() {
    for (errors, end, expected) in [
        (vec![], Ok(()), 1),
        (vec![Own::Busy(1), Own::Busy(2)], Ok(()), 3),
        (vec![Own::Busy(1), Own::Gone], Err(Own::Gone), 2),
        ((1..9).map(Own::Busy).collect(), Err(Own::Busy(3)), 3),
    ] {
        let (mut errors, mut calls) = (errors.into_iter(), 0);
        let operation = || {
            calls += 1;
            ready(errors.next().map_or(Ok(()), Err))
        };
        assert_eq!(retry(operation).when(|e| *e != Own::Gone).await, end);
        assert_eq!(calls, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn both_kinds_of_closure_may_borrow_in_a_spawned_task() {
    async fn length(text: &str) -> io::Result<usize> {
        sleep(SECOND).await;
        Ok(text.len())
    }
    let task = tokio::spawn(async {
        let text = String::from("four");
        let plain = retry(|| length(&text)).when(|e| e.kind() == io::ErrorKind::TimedOut);
        let boxed = retry(async || Ok::<_, BoxError>(length(&text).await?)).when(|_| true);
        plain.await.unwrap() + boxed.await.unwrap()
    });
    assert_eq!(task.await.unwrap(), 8);
}

#[tokio::test(start_paused = true)]
async fn it_waits_as_long_as_it_notifies_and_within_the_backoff() {
    let (started, mut waits) = (Instant::now(), Vec::new());
    let layer = RetryLayer::new()
        .max_attempts(6)
        .backoff(SECOND, 4 * SECOND);
    let end = layer
        .retry(async || Err::<(), _>(Own::Gone))
        .notify(|_, wait| waits.push(wait))
        .when(|_| true);
    assert_eq!(end.await, Err(Own::Gone));
    assert_eq!(waits.len(), 5);
    assert!(
        waits
            .iter()
            .zip([1, 2, 4, 4, 4])
            .all(|(wait, ceiling)| *wait <= ceiling * SECOND)
    );
    assert!(started.elapsed().abs_diff(waits.iter().sum()) <= Duration::from_millis(5));
}

#[tokio::test(start_paused = true)]
async fn no_wait_passes_the_ambient_deadline() {
    let deadline = Instant::now() + 3 * SECOND;
    let layer = RetryLayer::new().max_attempts(u32::MAX);
    let end = layer.retry(async || Err::<(), _>(Own::Gone)).when(|_| true);
    assert_eq!(tower_deadline::scope(deadline, end).await, Err(Own::Gone));
    assert!(Instant::now() <= deadline);
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_one_layer_share_its_budget() {
    let (layer, mut calls) = (RetryLayer::new().budget(Budget::new(3, 0.0)), 0);
    for _ in 0..10 {
        let operation = || {
            calls += 1;
            ready(Err::<(), _>(Own::Gone))
        };
        layer.retry(operation).when(|_| true).await.unwrap_err();
    }
    assert_eq!(calls, 13);
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_doubt_is_not_repeated_though_it_is_accepted() {
    let script = Script::new([fail(Code::Timeout), fail(Code::Timeout), OK]);
    let bare = retry(|| script.clone().oneshot(())).when(|_| true);
    assert_eq!(bare.await.unwrap_err().code(), Code::Timeout);
    let boxed = retry(|| script.clone().map_err(BoxError::from).oneshot(())).when(|_| true);
    assert!(boxed.await.unwrap_err().is::<Failure>());
    assert_eq!(script.attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn doubt_sticks_and_retry_after_is_a_floor() {
    let script = Script::new([
        come_back_in(9 * SECOND),
        fail(Code::Timeout),
        fail(Code::NotFound),
    ]);
    let end = eager(Effect::Idempotent)
        .retry(|| script.clone().oneshot(()))
        .when(|failure| failure.code() != Code::NotFound);
    let failure = end.await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::NotFound, Class::Ambiguous)
    );
    assert_eq!(script.arrivals()[1], 9.0);
}

#[tokio::test(start_paused = true)]
async fn a_closure_around_a_retry_layer_does_not_multiply_attempts() {
    let script = Script::new([fail(Code::Unavailable)]);
    let stack = RetryLayer::new().layer(script.clone());
    retry(|| stack.clone().oneshot(()))
        .when(|_| true)
        .await
        .unwrap_err();
    assert_eq!(script.attempts(), 3);
}
