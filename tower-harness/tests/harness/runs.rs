use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceExt;
use tower_harness::{Code, Stop, ToolCall};
use tower_idempotent::Settlement;

use crate::shop::{Act, SECOND, Shop, code, order, refund, refund_policy};

const SEARCH: &str = "[tools.search]\neffect = 'read'\nrisk = 'auto'\n";

#[tokio::test(start_paused = true)]
async fn each_parallel_call_is_answered_also_past_the_step_budget() {
    let shop = Shop::default();
    let run = shop.run(&format!("{SEARCH}[run]\nmax_steps = 2")).await;
    let results = run
        .call_all((0..4).map(|id| order("search", id).with_id(id.to_string())))
        .await;
    let answers: Vec<_> = results
        .iter()
        .map(|result| (result.id.as_deref().unwrap(), result.is_error()))
        .collect();
    assert_eq!(
        answers,
        [("0", false), ("1", false), ("2", true), ("3", true)]
    );
    assert_eq!(run.finish().await.stop, Some(Stop::Steps));
}

#[tokio::test(start_paused = true)]
async fn the_runs_deadline_cuts_a_call_short_and_then_nothing_starts() {
    let shop = Shop::default();
    shop.script("search", [Act::HangBeforeCommit]);
    let run = shop.run(SEARCH).await;
    sleep(898 * SECOND).await;
    assert_eq!(code(run.call(order("search", 7)).await), Code::Timeout);
    assert_eq!(Instant::now(), run.deadline());
    assert_eq!(
        code(run.call(order("search", 8)).await),
        Code::BudgetExceeded
    );
    assert_eq!(run.admit().unwrap_err().code(), Code::BudgetExceeded);
    assert_eq!(
        (shop.requests("search").len(), run.stopped()),
        (1, Some(Stop::Time))
    );
}

#[tokio::test(start_paused = true)]
async fn a_loop_is_warned_and_then_stopped_unless_the_user_spoke() {
    let shop = Shop::default();
    let harness = shop.harness(SEARCH).await;
    let search = || harness.clone().oneshot(order("search", 7).in_run("1"));
    for _ in 0..2 {
        harness.run("1").unwrap().user_input();
        search().await.unwrap();
        search().await.unwrap();
    }
    assert_eq!(search().await.unwrap_err().code(), Code::LoopDetected);
    assert_eq!(search().await.unwrap_err().code(), Code::RunStopped);
    assert!(
        !harness
            .answer(order("search", 7).in_run("2"))
            .await
            .is_error()
    );
}

#[tokio::test(start_paused = true)]
async fn tokens_cost_and_a_tools_calls_have_budgets() {
    let policy = format!("{SEARCH}max_calls = 1\n[run]\nmax_tokens = 100\nmax_cost = 0.5");
    for (tokens, cost, stop) in [(100, 0.0, Stop::Tokens), (1, 0.5, Stop::Cost)] {
        let run = Shop::default().run(&policy).await;
        assert!(!run.call(order("search", 7)).await.is_error());
        assert_eq!(
            code(run.call(order("search", 8)).await),
            Code::BudgetExceeded
        );
        run.admit().unwrap();
        run.charge(tokens, cost);
        run.admit().unwrap_err();
        let report = run.finish().await;
        assert_eq!(
            (report.stop, report.tokens, report.cost),
            (Some(stop), tokens, cost)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_report_tells_done_from_doubtful_and_follows_the_ledger() {
    let shop = Shop::default();
    shop.script("refund", [Act::Work, Act::CommitThenHang]);
    let run = shop.run(&refund_policy("auto", SEARCH)).await;
    run.call(order("search", 7)).await;
    run.call(refund(10, "a").with_id("done")).await;
    timeout(SECOND, run.call(order("refund", 8).with_id("dropped")))
        .await
        .unwrap_err();
    sleep(SECOND).await;
    run.cancel();
    assert_eq!(code(run.call(order("refund", 9)).await), Code::RunStopped);

    let report = run.finish().await;
    let record = report.in_doubt[0].record.clone().unwrap();
    assert_eq!(
        report.to_string(),
        format!(
            "Run \"run-1\" ended because the run was cancelled (steps: 3, retries: 0, tokens: 0).\n  \
             done: refund\n  IN DOUBT: refund (record {record})"
        ),
    );

    let ledger = run.harness().ledger();
    let record = ledger.get(&record).await.unwrap().unwrap();
    ledger
        .settle(&record, Settlement::Happened(None), "operator")
        .await
        .unwrap();
    let report = run.finish().await;
    assert_eq!((report.done.len(), report.in_doubt.len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn an_empty_run_id_is_refused_and_not_shared() {
    let harness = Shop::default().harness(SEARCH).await;
    let call = ToolCall::new("search", json!({})).in_run("");
    assert_eq!(code(harness.answer(call).await), Code::InvalidArguments);
}

#[tokio::test(start_paused = true)]
async fn an_empty_caller_is_no_caller() {
    let shop = Shop::default();
    let harness = shop.harness(&refund_policy("auto", "")).await;
    harness.answer(refund(10, "a")).await;
    harness.answer(refund(10, "a").by_caller("")).await;
    harness.run("1").unwrap().call(refund(10, "a")).await;
    harness.run_as("", "1").unwrap().call(refund(10, "a")).await;
    assert_eq!(shop.effects("refund").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn only_a_call_in_a_run_is_warned_that_a_repeat_ends_it() {
    let harness = Shop::default().harness(SEARCH).await;
    let search = order("search", 7);
    for (call, ends) in [(search.clone().in_run("1"), true), (search, false)] {
        harness.answer(call.clone()).await;
        harness.answer(call.clone()).await;
        let text = harness.answer(call).await.text();
        assert!(text.starts_with("Error LOOP_DETECTED"), "{text}");
        assert_eq!(text.contains("stops all calls"), ends);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_ends_a_doubt_is_reported_once() {
    let shop = Shop::default();
    shop.script("set", [Act::CommitThenHang; 2]);
    let policy = "[tools.set]\neffect = 'idempotent'\nrisk = 'auto'\nmax_attempts = 1";
    let run = shop.run(policy).await;
    for counts in [(0, 1), (0, 1), (1, 0)] {
        run.call(order("set", 7)).await;
        let report = run.finish().await;
        assert_eq!((report.done.len(), report.in_doubt.len()), counts);
    }
}
