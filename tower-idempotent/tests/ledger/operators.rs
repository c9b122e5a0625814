//! Listing, showing and settling.

use std::collections::HashSet;

use serde_json::json;
use tokio::time::sleep;
use tower_classify::Code;
use tower_idempotent::{Ledger, LedgerError, Settlement, Status};

use crate::payments::*;

async fn one_doubt() -> (Ledger, Stack, tower_idempotent::ActionRecord) {
    let ledger = ledger();
    let layer = layer_by(&ledger, |refund| intent(refund).caller("acme"));
    let stack = Payments::default().with([Fault::LoseReply]).behind(layer);
    call(&stack, refund(7, 10)).await.unwrap_err();
    let record = ledger.in_doubt(None, 9).await.unwrap().records.remove(0);
    (ledger, stack, record)
}

#[tokio::test(start_paused = true)]
async fn a_record_says_what_it_is_about() {
    let (ledger, _, record) = one_doubt().await;
    assert_eq!(
        (record.tool(), record.run(), record.caller()),
        ("refund", Some("run"), Some("acme"))
    );
    assert_eq!(record.identity()[0].get(), "7");

    let status = ledger
        .status(intent(&refund(7, 99)).caller("acme"))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (status.id(), status.status()),
        (record.id(), Status::InDoubt)
    );
    assert!(
        ledger
            .status(intent(&refund(7, 10)))
            .await
            .unwrap()
            .is_none()
    );
    assert!(matches!(
        ledger.get("seven").await,
        Err(LedgerError::InvalidId)
    ));
}

#[tokio::test(start_paused = true)]
async fn any_text_survives_in_a_record() {
    let ledger = ledger();
    let stack = Payments::default().behind(layer(&ledger));
    for run in [
        "a\"b",
        "a\\b",
        "a\nb\0",
        "é\u{7f}",
        r#"","state":"not_done"#,
    ] {
        let request = Refund {
            run: run.into(),
            ..refund(7, 10)
        };
        call(&stack, request.clone()).await.unwrap();
        let record = ledger.status(intent(&request)).await.unwrap().unwrap();
        assert_eq!((record.run(), record.status()), (Some(run), Status::Done));
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_follows_the_operators_word() {
    let receipt = json!({ "number": 9, "cents": 10, "replayed": false });
    for (settlement, expected) in [
        (Settlement::Happened(Some(receipt)), Ok(9)),
        (Settlement::Happened(None), Err(Code::ResultUnavailable)),
        (Settlement::DidNotHappen, Ok(2)),
    ] {
        let (ledger, stack, record) = one_doubt().await;
        ledger
            .settle(&record, settlement, "operator")
            .await
            .unwrap();
        assert_eq!(
            ledger
                .get(&record.id())
                .await
                .unwrap()
                .unwrap()
                .settled_by(),
            Some("operator")
        );
        assert_eq!(ledger.count_in_doubt().await.unwrap(), 0);

        let outcome = call(&stack, refund(7, 10)).await;
        assert_eq!(
            outcome
                .map(|receipt| receipt.number)
                .map_err(|failure| failure.code()),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_doubt_that_was_seen_can_be_settled() {
    let (ledger, _, seen) = one_doubt().await;
    ledger
        .settle(&seen, Settlement::Happened(None), "first")
        .await
        .unwrap();

    let stale = ledger
        .settle(&seen, Settlement::DidNotHappen, "second")
        .await;
    assert!(matches!(stale, Err(LedgerError::Changed)));
    let done = ledger.get(&seen.id()).await.unwrap().unwrap();
    let settled = ledger
        .settle(&done, Settlement::DidNotHappen, "second")
        .await;
    assert!(matches!(settled, Err(LedgerError::NotInDoubt)));
}

#[tokio::test(start_paused = true)]
async fn pages_hold_every_doubt_and_no_live_call() {
    let ledger = ledger();
    let faults = (0..250).map(|n| {
        if n % 10 == 0 {
            Fault::LoseReply
        } else {
            Fault::Hang
        }
    });
    let stack = Payments::default().with(faults).behind(layer(&ledger));
    for order in 0..250 {
        drop(start(&stack, refund(order, 10)).await);
    }
    sleep(secs(45)).await;

    let (mut ids, mut sizes, mut after) = (HashSet::new(), Vec::new(), None);
    while sizes.is_empty() || after.is_some() {
        let page = ledger.in_doubt(after, 10).await.unwrap();
        sizes.push(page.records.len());
        ids.extend(page.records.iter().map(|record| record.id()));
        after = page.next.map(|token| token.to_string().parse().unwrap());
    }
    assert_eq!((sizes, ids.len()), (vec![10, 10, 5], 25));
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_kept_settles_nothing() {
    let ledger = ledger().max_result_size(16);
    let stack = Payments::default()
        .with([Fault::LoseReply])
        .behind(layer(&ledger));
    call(&stack, refund(7, 10)).await.unwrap_err();

    let record = ledger.in_doubt(None, 1).await.unwrap().records.remove(0);
    let long = Settlement::Happened(Some("x".repeat(16).into()));
    let error = ledger.settle(&record, long, "operator").await.unwrap_err();
    assert!(error.to_string().contains("16 bytes"), "{error}");
    assert_eq!(ledger.count_in_doubt().await.unwrap(), 1);
}
