use std::sync::{Arc, Mutex};

use tower::{Layer, ServiceExt};
use tower_classify::{Code, Effect};

use crate::fake::{OK, SECOND, Script, Step, after, come_back_in, eager, fail};

async fn told(steps: Vec<Step>) -> Vec<(u32, Code, u64)> {
    let told = Arc::new(Mutex::new(Vec::new()));
    let log = told.clone();
    let layer = eager(Effect::Read)
        .hedge_after(SECOND)
        .on_retry(move |retry| {
            let entry = (retry.attempts, retry.failure.code(), retry.wait.as_secs());
            log.lock().unwrap().push(entry);
        });
    let _ = layer.layer(Script::new(steps)).oneshot(()).await;
    told.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn the_hook_is_told_of_each_retry_and_not_of_the_last_failure() {
    assert_eq!(
        told(vec![come_back_in(2 * SECOND), fail(Code::Timeout)]).await,
        [(1, Code::RateLimited, 2), (2, Code::Timeout, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_success_a_fatal_failure_and_a_hedge_are_no_retries() {
    for steps in [vec![OK], vec![fail(Code::NotFound)], vec![after(5, OK), OK]] {
        assert_eq!(told(steps).await, []);
    }
}
