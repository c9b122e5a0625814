use tokio::time::sleep;
use tower::Layer;
use tower_approval::{ApprovalLayer, Approvals};
use tower_classify::Code;
use tower_state_store::MemoryStore;

use crate::bank::*;

/// Starts ten identical calls in two processes, approves once, and gives the codes of the failures.
async fn ten_at_once(bank: &Bank) -> Vec<Code> {
    let store = MemoryStore::new();
    let processes = [Approvals::new(store.clone()), Approvals::new(store)];
    let mut calls = Vec::new();
    for approvals in processes.iter().cycle().take(10) {
        let refunds = bank.behind(ApprovalLayer::new(approvals.clone(), review));
        calls.push(start(&refunds, refund(10)).await);
    }
    approve(&processes[0]).await;
    let mut codes = Vec::new();
    for call in calls {
        codes.extend(call.await.unwrap().err().map(|failure| failure.code()));
    }
    assert_no_prompt(&processes[0]).await;
    codes
}

#[tokio::test(start_paused = true)]
async fn identical_calls_share_one_request_and_one_effect() {
    let bank = Bank::default();
    assert_eq!(ten_at_once(&bank).await, [Code::ResultUnavailable; 9]);
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_twin_takes_the_approval_that_was_given_back() {
    let bank = Bank::default();
    bank.next_call(Fault::Refuse);
    assert_eq!(ten_at_once(&bank).await.len(), 9);
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn twins_of_a_call_in_doubt_do_not_run() {
    let bank = Bank::default();
    bank.next_call(Fault::LoseReply);
    let codes = ten_at_once(&bank).await;
    assert_eq!(
        codes
            .iter()
            .filter(|&&code| code == Code::InProgress)
            .count(),
        9
    );
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_slow_twin_does_not_join_the_next_request() {
    let store = MemoryStore::new();
    let (here, there) = (Approvals::new(store.clone()), Approvals::new(store));
    let slow = start(&reviewed(&there).1, refund(10)).await;
    sleep(MINUTE).await;

    // Asked, run and asked again between two of the slow twin's polls.
    let instant = tower::service_fn(|_| async { Ok(String::new()) });
    let gate = ApprovalLayer::new(here.clone(), review);
    let refunds = Refunds::new(gate.layer(Refunds::new(instant)));
    approve(&here).await;
    start(&refunds, refund(10)).await.await.unwrap().unwrap();
    let _next = start(&refunds, refund(10)).await;
    assert_eq!(failure(slow).await.code(), Code::ResultUnavailable);
}

#[tokio::test(start_paused = true)]
async fn a_rewording_shares_the_request_and_runs_in_the_approved_words() {
    let (approvals, bank) = (approvals(), Bank::default());
    let gate = ApprovalLayer::new(approvals.clone(), review)
        .apply_edit(|_, edit| serde_json::from_value(edit))
        .on_edit(|receipt: &mut String, edit| *receipt = edit.to_string());
    let refunds = Refunds::new(gate.wait(SECOND).layer(bank.service()));
    for call in [refund(10), reworded(10)] {
        assert_eq!(code(&refunds, call).await, Code::ApprovalPending);
    }
    approve(&approvals).await;
    let receipt = start(&refunds, reworded(10)).await.await.unwrap().unwrap();
    assert!(receipt.contains("earlier wording") && receipt.contains("broken"));
    assert_eq!(bank.books(), [refund(10)]);
    assert_no_prompt(&approvals).await;
}

#[tokio::test(start_paused = true)]
async fn a_rewording_that_cannot_take_the_approved_words_is_asked_about() {
    let (approvals, bank) = (approvals(), Bank::default());
    let gate = ApprovalLayer::new(approvals.clone(), review).apply_edit(|_, _| Err("no"));
    let refunds = bank.behind(gate.wait(SECOND));
    code(&refunds, refund(10)).await;
    approve(&approvals).await;
    assert_eq!(code(&refunds, reworded(10)).await, Code::ApprovalPending);
    let request = the_request(&approvals).await;
    assert_eq!(request.arguments["reason"], reworded(10).reason);
    assert_eq!(bank.books(), []);
}
