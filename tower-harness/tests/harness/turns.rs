//! A run that is a conversation.

use tokio::time::{Instant, sleep};
use tower_harness::{Code, Failure, OnFailure::Resume, Run};
use tower_state_store::MemoryStore;

use crate::{durable::process, shop::*};

const SEARCH: &str = "[tools.search]\neffect = 'read'\nrisk = 'auto'\n";

#[tokio::test(start_paused = true)]
async fn each_turn_has_its_steps_and_time_and_the_run_keeps_its_ledger() {
    let shop = Shop::default();
    let more = format!("{SEARCH}[run]\nmax_steps = 2");
    let run = shop.run(&refund_policy("auto", &more)).await;
    for turn in 0..4 {
        run.user_input();
        assert_eq!(is_replay(run.call(refund(10, "a")).await), turn > 0);
        run.call(order("search", 7)).await.outcome.unwrap();
        if turn % 2 == 0 {
            sleep(3600 * SECOND).await;
        }
        let refused = run.call(order("search", 8)).await;
        assert_eq!(code(refused), Code::BudgetExceeded);
        // The model may tell the user of spent steps, once in each turn.
        assert_eq!(run.admit().is_ok(), turn % 2 == 1);
        run.admit().unwrap_err();
    }
    assert_eq!(shop.effects("refund").len(), 1);
    assert_eq!(run.finish().await.steps, 8);
}

#[tokio::test(start_paused = true)]
async fn a_new_turn_does_not_revive_a_cancelled_run() {
    let run = Shop::default().run(SEARCH).await;
    sleep(3600 * SECOND).await;
    run.admit().unwrap_err();
    run.cancel();
    run.user_input();
    assert_eq!(code(run.call(order("search", 7)).await), Code::RunStopped);
    run.admit().unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn with_default_settings_a_run_outlasts_the_settling_time() {
    let shop = Shop::default();
    shop.script("refund", [Act::HangBeforeCommit]);
    let more = "status_check = 'refund_applied'\n\
                [tools.refund_applied]\neffect = 'read'\nrisk = 'auto'";
    let run = shop.run(&refund_policy("auto", more)).await;
    assert!(run.call(refund(10, "a")).await.is_error());
    sleep(301 * SECOND).await;
    assert!(!is_replay(run.call(refund(10, "a")).await));
    assert_eq!(shop.effects("refund").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_run_gets_a_new_turn_only_for_a_new_input() {
    let (shop, store) = (Shop::default(), MemoryStore::new());
    let policy = format!("[run]\nmax_steps = 2\n{SEARCH}");
    for (turns, sent, left) in [(2, 4, 800), (2, 4, 700), (3, 6, 800)] {
        let body = async |run: Run| {
            for turn in 0..turns {
                run.user_input();
                run.call_all([0, 1].map(|n| order("search", 10 * turn + n)))
                    .await;
            }
            let refused = run.call(order("search", 99)).await.outcome;
            sleep(100 * SECOND).await;
            assert_eq!(run.deadline() - Instant::now(), left * SECOND);
            refused.map(drop)
        };
        let workflow = process(&shop, &store, &policy).await.workflow(Resume);
        let outcome = workflow.run("run", body).await.unwrap();
        let code = outcome.result.as_ref().map_err(Failure::code);
        assert_eq!(code, Err(Code::BudgetExceeded));
        assert_eq!(shop.requests("search").len(), sent);
    }
}
