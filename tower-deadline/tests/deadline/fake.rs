use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn, util::BoxCloneService};
use tower_classify::{Class, Code, Failure};
use tower_deadline::DeadlineLayer;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const FOREVER: Duration = Duration::from_secs(1_000_000);

/// Answers after the time that the request names.
pub(crate) fn sleeper() -> BoxCloneService<Duration, (), Failure> {
    BoxCloneService::new(service_fn(|time| async move {
        sleep(time).await;
        Ok(())
    }))
}

/// Runs `work` as one call under a deadline layer.
pub(crate) async fn limited<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let service = DeadlineLayer::new(limit).layer(service_fn(|work| work));
    service.oneshot(work).await
}

/// The class of the timeout that `call` ends in, and how long that took.
pub(crate) async fn timeout_of<T>(
    call: impl Future<Output = Result<T, Failure>>,
) -> (Class, Duration) {
    let start = Instant::now();
    let failure = call.await.err().expect("the call should time out");
    assert_eq!(failure.code(), Code::Timeout);
    (failure.class(), start.elapsed())
}
