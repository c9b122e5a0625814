//! `ReplayLayer`, outside something that asks a person.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{Ledger, Recovery, ReplayLayer};

use crate::payments::*;

fn gated(ledger: &Ledger, gate: Stack) -> (Stack, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let gate = gate.map_request(move |refund| {
        count.fetch_add(1, Relaxed);
        refund
    });
    (
        ReplayLayer::new(ledger.clone(), intent)
            .on_replay(mark)
            .layer(gate)
            .boxed_clone(),
        asked,
    )
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_an_action_that_the_ledger_knows() {
    let ledger = ledger();
    let payments = Payments::default().with([Fault::CommitAfter(secs(5)), Fault::LoseReply]);
    let (stack, asked) = gated(&ledger, payments.behind(layer(&ledger)));

    let _running = start(&stack, refund(7, 10)).await;
    for _ in 0..2 {
        assert_eq!(code_of(&stack, refund(7, 20)).await, Code::Conflict);
        assert!(call(&stack, reworded(7, 10)).await.unwrap().replayed);
    }
    call(&stack, refund(8, 10)).await.unwrap_err();
    assert_eq!(code_of(&stack, refund(8, 10)).await, Code::InProgress);
    assert_eq!(asked.load(Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn the_claiming_layer_makes_a_look_up_that_marks_replays_alike() {
    let claiming = layer(&ledger());
    let shut = service_fn(|_| async { Err(Failure::new(Code::Denied, "no")) });
    let look_up = claiming.replay_layer().layer(shut).boxed_clone();
    assert_eq!(code_of(&look_up, refund(7, 10)).await, Code::Denied);

    call(&Payments::default().behind(claiming), refund(7, 10))
        .await
        .unwrap();
    assert!(call(&look_up, reworded(7, 10)).await.unwrap().replayed);
}

#[tokio::test(start_paused = true)]
async fn a_recoverable_doubt_goes_on_and_outlasts_the_gates_refusal() {
    let (ledger, payments) = (ledger(), Payments::honouring_keys().with([Fault::Hang]));
    let claiming = payments.behind(layer(&ledger).recover(Recovery::new().resend()));
    crash(&claiming, refund(7, 10)).await;
    sleep(secs(31)).await;

    let shut = service_fn(|_| async { Err(Failure::new(Code::ApprovalPending, "asked")) });
    let failure = call(&gated(&ledger, shut.boxed_clone()).0, refund(7, 10))
        .await
        .unwrap_err();
    assert_eq!(failure.code(), Code::ApprovalPending);
    assert!(failure.to_string().contains("may have taken effect"));

    let down = service_fn(|_| async { Err(Failure::retryable("down")) });
    let failure = call(&gated(&ledger, down.boxed_clone()).0, refund(7, 10)).await;
    assert_eq!(failure.unwrap_err().class(), Class::Ambiguous);

    call(&gated(&ledger, claiming).0, reworded(7, 10))
        .await
        .unwrap();
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_lost_its_approval_to_a_twin_gets_the_twins_result() {
    let ledger = ledger();
    let lost = service_fn(|_| async {
        sleep(secs(1)).await;
        Err(Failure::new(Code::ResultUnavailable, "a twin took it"))
    });
    let loser = start(&gated(&ledger, lost.boxed_clone()).0, refund(7, 10)).await;
    call(&Payments::default().behind(layer(&ledger)), refund(7, 10))
        .await
        .unwrap();
    assert!(loser.await.unwrap().unwrap().replayed);
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_does_not_carry_its_original_replays_as_it_was_reported() {
    for order in [7, 8] {
        let (ledger, payments) = (ledger(), Payments::default());
        let editing = (payments.behind(layer(&ledger)))
            .map_request(move |_| refund(order, 50))
            .map_response(|receipt| Receipt {
                change: Some("less".into()),
                ..receipt
            });
        let (stack, asked) = gated(&ledger, editing.boxed_clone());
        call(&stack, refund(7, 100)).await.unwrap();

        let receipt = call(&stack, refund(7, 100)).await.unwrap();
        assert_eq!(
            (receipt.replayed, receipt.change.as_deref()),
            (true, Some("less"))
        );
        assert!(call(&stack, refund(order, 50)).await.unwrap().replayed);
        assert_eq!((asked.load(Relaxed), payments.requests().len()), (1, 1));
    }
}
