use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::time::{Instant, sleep, timeout};
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Class, Failure};
use tower_fault_inject::{Fault, FaultLayer, Plan};

const SECOND: Duration = Duration::from_secs(1);

/// What the caller got and in which second, and the seconds in which requests arrived.
type Story = (Option<(Result<&'static str, Class>, u64)>, Vec<u64>);

/// One call, given ten seconds, to a service that takes one.
async fn story(fault: Fault<(), &'static str>, concurrency: usize) -> Story {
    let (start, arrivals) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let books = arrivals.clone();
    let service = ServiceBuilder::new()
        .layer(FaultLayer::new(Plan::scripted([Some(fault)])).named("pay"))
        .concurrency_limit(concurrency)
        .service_fn(move |()| {
            books.lock().unwrap().push(start.elapsed().as_secs());
            async {
                sleep(SECOND).await;
                Ok::<_, Failure>("paid")
            }
        });
    let answer = timeout(10 * SECOND, service.clone().oneshot(())).await.ok();
    let answer = answer.map(|answer| (answer.map_err(|f| f.class()), start.elapsed().as_secs()));
    sleep(60 * SECOND).await;
    let arrivals = arrivals.lock().unwrap().clone();
    let next = timeout(10 * SECOND, service.oneshot(())).await;
    assert_eq!(next.expect("no capacity is lost").unwrap(), "paid");
    (answer, arrivals)
}

#[tokio::test(start_paused = true)]
async fn each_fault_does_what_it_says() {
    let (paid, doubt) = (Ok("paid"), Err(Class::Ambiguous));
    let busy = Failure::retryable("busy");
    for (fault, answer, arrivals) in [
        (Fault::delay(3 * SECOND), Some((paid, 4)), vec![3]),
        (Fault::delay(30 * SECOND), None, vec![]),
        (Fault::slow_reply(3 * SECOND), Some((paid, 4)), vec![0]),
        (Fault::hang(), None, vec![]),
        (Fault::hang_after_commit(), None, vec![0]),
        (
            Fault::refuse(busy),
            Some((Err(Class::Retryable), 0)),
            vec![],
        ),
        (Fault::lose_reply(), Some((doubt, 1)), vec![0]),
        (Fault::late_commit(30 * SECOND), Some((doubt, 0)), vec![30]),
        (
            Fault::garbage(|_| "<html>"),
            Some((Ok("<html>"), 1)),
            vec![0],
        ),
        (Fault::duplicate(), Some((paid, 2)), vec![0, 1]),
        (Fault::redeliver(30 * SECOND), Some((paid, 1)), vec![0, 30]),
    ] {
        assert_eq!(
            story(fault.clone(), 1).await,
            (answer, arrivals),
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_overlaps_where_there_is_room() {
    assert_eq!(story(Fault::duplicate(), 2).await.1, [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn faults_are_counted_by_name() {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    story(Fault::hang(), 1).await;
    let (key, _, _, count) = recorder.snapshotter().snapshot().into_vec().remove(0);
    assert_eq!(key.key().name(), "tool_faults_injected_total");
    assert!(
        key.key()
            .labels()
            .map(|label| label.value())
            .eq(["pay", "hang"])
    );
    assert_eq!(count, DebugValue::Counter(1));
}
