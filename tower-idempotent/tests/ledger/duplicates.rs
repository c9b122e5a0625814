//! What a second call with the same intent gets.

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_classify::{Class, Code, Failure};
use tower_deadline::DeadlineLayer;
use tower_idempotent::IdempotentLayer;

use crate::payments::*;

#[tokio::test(start_paused = true)]
async fn a_reworded_call_replays_and_a_changed_amount_conflicts() {
    let payments = Payments::default();
    let stack = payments.behind(layer(&ledger()));

    let first = call(&stack, refund(7, 10)).await.unwrap();
    let second = call(&stack, reworded(7, 10)).await.unwrap();
    assert_eq!(
        (first.replayed, second.replayed, second.number),
        (false, true, 1)
    );
    assert_eq!(code_of(&stack, refund(7, 20)).await, Code::Conflict);
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn concurrent_duplicates_share_one_result() {
    let payments = Payments::default().with([Fault::CommitAfter(secs(2))]);
    let stack = payments.behind(layer(&ledger()));

    let receipts = join_all((0..50).map(|_| call(&stack, refund(7, 10)))).await;
    let fresh = receipts
        .into_iter()
        .filter(|receipt| !receipt.as_ref().unwrap().replayed);
    assert_eq!((fresh.count(), payments.requests().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_changed_amount_conflicts_at_once_with_a_running_or_doubted_call() {
    for fault in [Fault::CommitAfter(secs(5)), Fault::LoseReply] {
        let stack = Payments::default().with([fault]).behind(layer(&ledger()));
        let _first = start(&stack, refund(7, 10)).await;
        let began = Instant::now();
        assert_eq!(code_of(&stack, refund(7, 20)).await, Code::Conflict);
        assert!(began.elapsed().is_zero());
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_duplicate_leaves_the_claim_alone() {
    let payments = Payments::default().with([Fault::CommitAfter(secs(100))]);
    let stack = payments.behind(layer(&ledger()));

    let owner = start(&stack, refund(7, 10)).await;
    for _ in 0..2 {
        let began = Instant::now();
        assert_eq!(code_of(&stack, refund(7, 10)).await, Code::InProgress);
        assert_eq!(began.elapsed().as_secs_f64().round(), 30.0);
    }
    owner.await.unwrap().unwrap();
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_waits_as_long_as_its_deadline_and_speaks_first() {
    let stack = Payments::default()
        .with([Fault::CommitAfter(secs(100))])
        .behind(layer(&ledger()));
    let within = |time| DeadlineLayer::new(time).layer(stack.clone()).boxed_clone();

    let _owner = start(&stack, refund(7, 10)).await;
    assert_eq!(
        code_of(&within(secs(2)), refund(7, 10)).await,
        Code::InProgress
    );
    assert!(
        call(&within(secs(120)), refund(7, 10))
            .await
            .unwrap()
            .replayed
    );
}

#[tokio::test(start_paused = true)]
async fn a_certain_failure_runs_again_with_a_fresh_key() {
    for code in [Code::RateLimited, Code::Rejected, Code::InputRequired] {
        let payments = Payments::default().with([Fault::Refuse(code)]);
        let stack = payments.behind(layer(&ledger()));

        assert_eq!(code_of(&stack, refund(7, 10)).await, code);
        assert!(!call(&stack, refund(7, 20)).await.unwrap().replayed);
        let requests = payments.requests();
        assert_ne!(requests[0].key, requests[1].key);
    }
}

#[tokio::test(start_paused = true)]
async fn time_alone_never_runs_a_doubt_again() {
    let payments = Payments::default().with([Fault::LoseReply]);
    let stack = payments.behind(layer(&ledger()));

    assert_eq!(code_of(&stack, refund(7, 10)).await, Code::Failed);
    let failure = call(&stack, refund(7, 10)).await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::InProgress, Class::Ambiguous)
    );
    assert!(failure.message().contains("was already sent"));
    for time in [secs(300), DAY * 365] {
        sleep(time).await;
        assert_eq!(code_of(&stack, refund(7, 10)).await, Code::OutcomeUnknown);
    }
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_duplicate_holds_no_capacity() {
    let payments = Payments::default().with([Fault::CommitAfter(secs(20))]);
    let stack = ServiceBuilder::new()
        .layer(layer(&ledger()))
        .concurrency_limit(2)
        .service(payments.service())
        .boxed_clone();

    let _owner = start(&stack, refund(7, 10)).await;
    let _duplicate = start(&stack, refund(7, 10)).await;
    let began = Instant::now();
    call(&stack, refund(8, 10)).await.unwrap();
    assert!(began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_runs_once_the_first_has_certainly_failed() {
    let payments = Payments::default().with([Fault::Refuse(Code::Unavailable)]);
    let slow = payments.service().map_future(|future| async {
        sleep(secs(1)).await;
        future.await
    });
    let stack = ServiceBuilder::new()
        .layer(layer(&ledger()))
        .concurrency_limit(2)
        .service(slow)
        .boxed_clone();

    let _first = start(&stack, refund(7, 10)).await;
    assert!(!call(&stack, refund(7, 10)).await.unwrap().replayed);
    assert_eq!(payments.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_result_too_large_to_keep_is_still_done() {
    let payments = Payments::default();
    let stack = payments.behind(layer(&ledger().max_result_size(10)));

    call(&stack, refund(7, 10)).await.unwrap();
    assert_eq!(
        code_of(&stack, refund(7, 10)).await,
        Code::ResultUnavailable
    );
    assert_eq!(payments.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_unit_result_replays_and_one_of_another_type_is_unavailable() {
    let ledger = ledger();
    let unit = service_fn(|_: Refund| async { Ok::<_, Failure>(()) });
    let unit = IdempotentLayer::new(ledger.clone(), intent).layer(unit);
    for _ in 0..2 {
        unit.clone().oneshot(refund(7, 10)).await.unwrap();
    }

    let payments = Payments::default();
    let stack = payments.behind(layer(&ledger));
    assert_eq!(
        code_of(&stack, refund(7, 10)).await,
        Code::ResultUnavailable
    );
    assert!(payments.requests().is_empty());
}
