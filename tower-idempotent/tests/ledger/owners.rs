//! Owners that are slow, dropped, dead or stale.

use tokio::time::{sleep, timeout};
use tower_classify::Code;
use tower_idempotent::{Settlement, Status};

use crate::payments::*;

#[tokio::test(start_paused = true)]
async fn a_drop_or_a_panic_after_the_commit_leaves_a_doubt_at_once() {
    for fault in [Fault::Hang, Fault::Panic] {
        let (ledger, payments) = (ledger(), Payments::default().with([fault]));
        let stack = payments.behind(layer(&ledger));

        start(&stack, refund(7, 10)).await.abort();
        sleep(secs(1)).await;
        assert_eq!(ledger.in_doubt(None, 9).await.unwrap().records.len(), 1);
        assert_eq!(code_of(&stack, refund(7, 10)).await, Code::InProgress);
        assert_eq!(payments.requests().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_owners_call_is_unknown_until_a_status_check_finds_it() {
    let (ledger, payments) = (ledger(), Payments::default().with([Fault::Hang]));
    let stack = payments.behind(layer(&ledger));

    crash(&stack, refund(7, 10)).await;
    assert!(ledger.in_doubt(None, 9).await.unwrap().records.is_empty());
    sleep(secs(331)).await;
    assert_eq!(ledger.in_doubt(None, 9).await.unwrap().records.len(), 1);
    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::OutcomeUnknown);

    let checked = payments
        .clone()
        .with([Fault::Hang])
        .behind(layer(&ledger).recover(payments.status_check()));
    crash(&checked, refund(8, 10)).await;
    sleep(secs(31)).await;
    assert_eq!(call(&checked, reworded(8, 10)).await.unwrap().number, 2);
    assert!(call(&stack, refund(8, 10)).await.unwrap().replayed);
    assert_eq!(payments.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_live_owner_is_not_taken_over() {
    let payments = Payments::default().with([Fault::CommitAfter(secs(200))]);
    let stack =
        payments.behind(layer(&ledger()).recover(payments.status_check().settling_time(secs(0))));

    let owner = start(&stack, refund(7, 10)).await;
    for _ in 0..6 {
        assert_eq!(code_of(&stack, refund(7, 10)).await, Code::InProgress);
    }
    owner.await.unwrap().unwrap();
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stale_owner_changes_nothing() {
    let (ledger, payments) = (
        ledger(),
        Payments::default().with([Fault::CommitAfter(secs(5))]),
    );
    let mut frozen = call(&payments.behind(layer(&ledger)), refund(7, 10));
    timeout(secs(1), &mut frozen).await.unwrap_err();
    sleep(secs(60)).await;

    let record = ledger.in_doubt(None, 1).await.unwrap().records.remove(0);
    ledger
        .settle(&record, Settlement::Happened(None), "operator")
        .await
        .unwrap();
    frozen.await.unwrap();

    let record = ledger.get(&record.id()).await.unwrap().unwrap();
    assert_eq!(
        (record.status(), record.settled_by()),
        (Status::Done, Some("operator"))
    );
    assert!(record.result().is_none());
}
