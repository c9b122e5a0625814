use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tower_harness::{Class, Code};

use crate::shop::{Act, SECOND, Shop, code, order, refund_policy};

const SEARCH: &str = "[tools.search]\neffect = 'read'\nrisk = 'auto'\n";

#[tokio::test(start_paused = true)]
async fn a_tool_gets_ten_seconds_an_attempt_and_thirty_in_all() {
    let shop = Shop::default();
    shop.script("search", [Act::HangBeforeCommit; 3]);
    let run = shop.run(SEARCH).await;
    let started = Instant::now();
    let failure = run.call(order("search", 7)).await.outcome.unwrap_err();
    assert_eq!(
        (started.elapsed().as_secs(), shop.requests("search").len()),
        (30, 3)
    );
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Retryable)
    );
}

#[tokio::test(start_paused = true)]
async fn hangs_open_one_tools_breaker_and_a_new_tool_list_keeps_it() {
    let shop = Shop::default();
    shop.script("search", [Act::HangBeforeCommit; 2]);
    let harness = shop
        .harness(&format!(
            "{SEARCH}breaker_failures = 2\n{}",
            refund_policy("auto", "")
        ))
        .await;
    harness.answer(order("search", 7)).await;
    assert!(!harness.answer(order("refund", 7)).await.is_error());
    let harness = harness.with_tools([shop.tool("search")]).unwrap();
    assert_eq!(
        code(harness.answer(order("search", 8)).await),
        Code::CircuitOpen
    );
    assert_eq!(shop.requests("search").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_but_for_their_tools_limits() {
    for (limit, seconds) in [
        ("", 1),
        ("max_concurrent = 2", 3),
        ("max_per_second = 0.5", 11),
    ] {
        let shop = Shop::default();
        shop.script("search", [Act::Take(SECOND); 6]);
        let run = shop.run(&format!("{SEARCH}{limit}")).await;
        let started = Instant::now();
        let results = run.call_all((0..6).map(|id| order("search", id))).await;
        assert!(results.iter().all(|result| !result.is_error()));
        assert_eq!(started.elapsed().as_secs(), seconds, "{limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_never_gets_its_turn_is_not_in_doubt() {
    let shop = Shop::default();
    let run = shop
        .run(&refund_policy("auto", "max_per_second = 0.01"))
        .await;
    run.call(order("refund", 7)).await;
    let failure = run.call(order("refund", 8)).await.outcome.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Retryable)
    );
    assert_eq!(
        (
            shop.requests("refund").len(),
            run.finish().await.in_doubt.len()
        ),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_with_300_calls_in_the_queue_holds_up_another_for_two_turns_at_most() {
    let turn = SECOND / 20;
    for limit in ["max_per_second = 20", "max_concurrent = 1"] {
        let shop = Shop::default();
        shop.script("search", [Act::Take(turn); 310]);
        let harness = shop.harness(&format!("{SEARCH}{limit}")).await;
        let search = |caller, id| harness.answer(order("search", id).by_caller(caller));
        let greedy = join_all((0..300).map(|id| search("greedy", id)));
        let modest = async {
            for id in 0..10 {
                sleep(SECOND).await;
                let asked = Instant::now();
                assert!(!search("modest", id).await.is_error());
                // Its own call takes a turn too.
                assert!(
                    asked.elapsed() <= turn * 3,
                    "{limit}: {:?}",
                    asked.elapsed()
                );
            }
        };
        let started = Instant::now();
        let (results, ()) = tokio::join!(greedy, modest);
        assert!(results.iter().all(|result| !result.is_error()));
        assert_eq!(started.elapsed().as_secs(), 15, "{limit}");
        assert_eq!(shop.requests("search").len(), 310);
    }
}

#[tokio::test(start_paused = true)]
async fn the_queue_empties_when_the_circuit_opens() {
    let shop = Shop::default();
    shop.script("search", [Act::RefuseConnection; 2]);
    let limits = "max_per_second = 1\nmax_attempts = 1\nbreaker_failures = 2";
    let harness = shop.harness(&format!("{SEARCH}{limits}")).await;
    let started = Instant::now();
    let results = join_all((0..20).map(|id| harness.answer(order("search", id)))).await;
    let refused = results.into_iter().map(code);
    assert_eq!(refused.filter(|it| *it == Code::CircuitOpen).count(), 18);
    assert!(started.elapsed() <= SECOND * 2);
}

#[tokio::test(start_paused = true)]
async fn callers_who_leave_a_long_call_early_open_no_circuit() {
    let shop = Shop::default();
    shop.script("search", [Act::Take(SECOND * 60); 9]);
    let harness = shop.harness(&format!("{SEARCH}timeout = '10m'")).await;
    let impatient = |id| timeout(SECOND * 6, harness.answer(order("search", id)));
    assert!(
        join_all((0..8).map(impatient))
            .await
            .iter()
            .all(Result::is_err)
    );
    assert!(!harness.answer(order("search", 9)).await.is_error());
}
