//! What a framework or another language needs of a harness.

use tokio::time::Instant;
use tower_harness::{Code, Policy, approval::RequestId};

use crate::shop::*;

#[tokio::test(start_paused = true)]
async fn a_new_name_begins_a_turn() {
    let policy = "[run]\nmax_steps = 1\n[tools.search]\neffect = 'read'\nrisk = 'auto'";
    let run = Shop::default().run(policy).await;
    let search = |turn| run.call(order("search", 7).in_turn(turn));
    assert!(!search("first").await.is_error());
    assert_eq!(code(search("first").await), Code::BudgetExceeded);
    assert!(!search("second").await.is_error());
}

#[tokio::test(start_paused = true)]
async fn asking_for_approval_sends_nothing_and_uses_no_step() {
    let (shop, began) = (Shop::default(), Instant::now());
    let policy = refund_policy("review", "[run]\nmax_steps = 2");
    let harness = shop.harness(&policy).await;
    let call = || refund(10, "a").in_run("ticket");

    let id = harness.request_approval(call()).await.unwrap();
    let pending = harness.answer(call().without_waiting()).await;
    assert_eq!(pending.outcome.unwrap_err().request_id(), Some(&*id));
    assert!(began.elapsed() < SECOND);

    let (approvals, request) = (harness.approvals(), id.parse::<RequestId>().unwrap());
    approvals.approve(request, "ann").await.unwrap();
    assert_eq!(harness.request_approval(call()).await, None);
    assert!(shop.requests("refund").is_empty());
    assert!(!is_replay(harness.answer(call().without_waiting()).await));
    assert_eq!(shop.effects("refund").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_tool_can_bring_its_keys_later() {
    let shop = Shop::default();
    let first = shop.harness("[run]\nmax_steps = 2").await;
    let policy: Policy = refund_policy("auto", "").parse().unwrap();
    let later = || first.with_tool_policies(policy.tools.clone(), [shop.tool("refund")]);
    let send = || later().unwrap().answer(refund(10, "a").in_run("ticket"));
    assert!(!is_replay(send().await));
    assert!(is_replay(send().await));
    assert_eq!(code(send().await), Code::BudgetExceeded);
    assert_eq!(shop.effects("refund").len(), 1);
}
