//! Edited calls that carry their original.

use tokio::time::sleep;
use tower_classify::Code;
use tower_idempotent::{Ledger, Recovery};
use tower_state_store::{Filter, MemoryStore, Query, Store};

use crate::payments::*;

/// Order 7 for 100, with the amount edited, and then with the order too.
fn edits() -> [Refund; 2] {
    [7, 8].map(|order| Refund {
        original: Some(Box::new(refund(7, 100))),
        ..refund(order, 50)
    })
}

#[tokio::test(start_paused = true)]
async fn either_intent_replays_and_reports_the_edit() {
    for edited in edits() {
        let payments = Payments::default();
        let stack = payments.behind(layer(&ledger()));
        call(&stack, edited.clone()).await.unwrap();

        for repeat in [
            reworded(7, 100),
            Refund {
                original: None,
                ..edited.clone()
            },
            edited,
        ] {
            let receipt = call(&stack, repeat).await.unwrap();
            assert_eq!((receipt.cents, receipt.change.as_deref()), (50, Some("50")));
        }
        assert_eq!(code_of(&stack, refund(7, 70)).await, Code::Conflict);
        assert_eq!(payments.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_original_recovers_an_edited_call_that_crashed() {
    for edited in edits() {
        let (ledger, payments) = (ledger(), Payments::honouring_keys().with([Fault::Hang]));
        let stack =
            payments.behind(layer(&ledger).recover(Recovery::new().resend_within(DAY * 30)));
        crash(&stack, edited).await;
        sleep(DAY * 8).await;
        assert_eq!(ledger.count_in_doubt().await.unwrap(), 1);

        let receipt = call(&stack, refund(7, 100)).await.unwrap();
        assert_eq!((receipt.cents, receipt.change.as_deref()), (50, Some("50")));
        assert_eq!(payments.effects().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn both_records_go_when_the_call_fails_or_expires() {
    for faults in [vec![Fault::Refuse(Code::Rejected)], vec![]] {
        let store = MemoryStore::new();
        let stack = Payments::default()
            .with(faults)
            .behind(layer(&Ledger::new(store.clone())));
        let [_, edited] = edits();
        if call(&stack, edited).await.is_ok() {
            sleep(DAY * 8).await;
        }
        let all = Query {
            space: "ledger",
            filter: Filter::All,
            after: None,
            limit: 9,
        };
        assert!(store.list(all).await.unwrap().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_does_not_run_beside_its_original() {
    let payments = Payments::default();
    let stack = payments.behind(layer(&ledger()));
    call(&stack, refund(7, 100)).await.unwrap();

    let [_, edited] = edits();
    assert_eq!(call(&stack, edited).await.unwrap().cents, 100);
    assert_eq!(payments.requests().len(), 1);
    assert!(!call(&stack, refund(8, 50)).await.unwrap().replayed);
}

#[tokio::test(start_paused = true)]
async fn an_edit_into_a_done_action_replays_it_for_the_original_too() {
    let payments = Payments::default();
    let stack = payments.behind(layer(&ledger()));
    let [_, edited] = edits();
    for request in [refund(8, 50), edited, refund(7, 100)] {
        assert_eq!(call(&stack, request).await.unwrap().cents, 50);
    }
    assert_eq!(payments.requests().len(), 1);
}
