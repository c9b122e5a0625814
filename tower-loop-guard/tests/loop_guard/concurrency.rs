use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_classify::Failure;
use tower_loop_guard::{LoopGuard, LoopGuardLayer};

use crate::agent::{Agent, Ask, RAN, STOPPED, WARNED, describe, read, write};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn of_twenty_identical_writes_at_once_two_run() {
    let agent = Agent::fresh();
    let slow = || write(0).with(|ask| ask.takes = SECOND);
    let verdicts = join_all((0..20).map(|_| agent.ask(slow()))).await;
    assert_eq!(verdicts[2..], [WARNED; 18]);
    assert_eq!(agent.reached(), 2);

    assert_eq!(agent.ask(slow()).await, STOPPED);
    assert_eq!(agent.ask(slow().in_run("other")).await, RAN);
    assert_eq!(agent.ask(slow().with(|ask| ask.caller = "b")).await, RAN);
}

#[tokio::test(start_paused = true)]
async fn identical_reads_at_once_are_warned_unless_their_results_differ() {
    for (results, third) in [([1, 1, 1], WARNED), ([1, 1, 2], RAN)] {
        let agent = Agent::fresh();
        let slow = |result| agent.ask(read(0).gives(result).with(|ask| ask.takes = SECOND));
        assert_eq!(join_all(results.map(slow)).await, [RAN, RAN, third]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn threads_cannot_overspend_a_run() {
    let agent = Agent::fresh();
    let tasks = (0..400).map(|n| {
        let agent = agent.clone();
        tokio::spawn(async move { agent.ask(read(n)).await })
    });
    join_all(tasks).await;
    assert_eq!(agent.reached(), 50);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_is_no_repeat() {
    let agent = Agent::fresh();
    for _ in 0..5 {
        let hung = agent.ask(read(0).with(|ask| ask.takes = 9 * SECOND));
        assert!(timeout(SECOND, hung).await.is_err());
    }
    let verdicts = agent.play([0; 4].map(read)).await;
    assert_eq!(verdicts, [RAN, RAN, WARNED, STOPPED]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_gives_back_the_inner_capacity() {
    let mut tool = ServiceBuilder::new()
        .layer(LoopGuardLayer::new(LoopGuard::new().max_steps(0), describe))
        .concurrency_limit(1)
        .service_fn(|_: Ask| async { Ok::<_, Failure>(()) });
    tool.ready().await.unwrap().call(read(0)).await.unwrap_err();
    assert!(timeout(SECOND, tool.clone().ready()).await.is_ok());
}
