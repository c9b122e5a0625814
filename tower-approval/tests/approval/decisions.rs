use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_approval::{Action, ApprovalError, ApprovalLayer, Approvals, Notice, Risk, Status};
use tower_classify::{Code, Failure};
use tower_state_store::MemoryStore;

use crate::bank::*;

#[tokio::test(start_paused = true)]
async fn an_approval_is_used_once() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    let call = start(&refunds, refund(10)).await;
    assert_eq!(bank.books(), []);
    let first = approve(&approvals).await;
    assert_eq!(call.await.unwrap().unwrap(), "refunded 10");
    assert_eq!(approvals.get(&first).await.unwrap().status, Status::Used);

    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    assert_eq!(
        the_request(&approvals).await.notice,
        Some(Notice::EarlierCallDone)
    );
    let stale = approvals.approve(&first, "reviewer").await;
    assert!(matches!(stale, Err(ApprovalError::NotFound)));
    assert_eq!(bank.books(), [refund(10)]);
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_for_one_exact_call() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    code(&refunds, refund(10)).await;
    approve(&approvals).await;

    let other_run = Refund {
        run: "run-2".into(),
        ..refund(10)
    };
    for other in [refund(1000), reworded(10), other_run] {
        assert_eq!(code(&refunds, other).await, Code::ApprovalPending);
    }
    let others: [fn(&Refund) -> Action; 4] = [
        |r| review(r).caller("someone"),
        |r| review(r).bound_to(&2),
        |r| action(r, Risk::Confirm),
        |r| {
            Action::new("payout", Risk::Review)
                .in_run(&r.run)
                .arguments(r)
        },
    ];
    for other in others {
        let refunds = bank.behind(ApprovalLayer::new(approvals.clone(), other));
        assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    }
    assert_eq!(approvals.pending().await.unwrap().len(), 7);
    assert_eq!(bank.books(), []);
}

#[tokio::test(start_paused = true)]
async fn a_second_decision_agrees_or_conflicts() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    let call = start(&refunds, refund(10)).await;
    let request = the_request(&approvals).await;
    let both = tokio::join!(
        approvals.approve(&request, "first"),
        approvals.approve(&request, "second")
    );
    assert!(both.0.is_ok() && both.1.is_ok());
    match approvals.deny(&request, "third", "no").await {
        Err(ApprovalError::Conflict(decision)) => assert_eq!(decision.by, "first"),
        other => panic!("{other:?}"),
    }
    call.await.unwrap().unwrap();
    assert_eq!(bank.books().len(), 1);
    assert_eq!(approvals.history(None, 10).await.unwrap().requests.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_process_asks_a_second_decides_and_a_third_runs() {
    let store = MemoryStore::new();
    let process = || Approvals::new(store.clone());
    let (_, asker) = reviewed(&process());
    start(&asker, refund(10)).await.abort();

    let id = the_request(&process()).await.id.to_string();
    let id: tower_approval::RequestId = id.parse().unwrap();
    process().approve(id, "reviewer").await.unwrap();

    let (bank, runner) = reviewed(&process());
    start(&runner, refund(10)).await.await.unwrap().unwrap();
    assert_eq!(bank.books(), [refund(10)]);
    assert_no_prompt(&process()).await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_request_is_not_a_denial_and_cannot_be_approved() {
    let approvals = approvals().expires_after(MINUTE);
    let (bank, refunds) = reviewed(&approvals);
    let call = start(&refunds, refund(10)).await;
    let request = the_request(&approvals).await;
    assert_eq!(request.expires_at, request.requested_at + MINUTE);
    assert_eq!(failure(call).await.code(), Code::ApprovalUnavailable);
    let late = approvals.approve(&request, "reviewer").await;
    assert!(matches!(late, Err(ApprovalError::NotFound)));
    assert_eq!(bank.books(), []);
}

#[tokio::test(start_paused = true)]
async fn an_unused_approval_lapses_after_a_day() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    code(&refunds, refund(10)).await;
    sleep(23 * HOUR).await;
    approve(&approvals).await;
    sleep(HOUR).await;
    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    assert_eq!(bank.books(), []);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_got_stricter_needs_a_fresh_approval() {
    let (approvals, bank) = (approvals(), Bank::default());
    let risk = Arc::new(Mutex::new(Risk::Confirm));
    let policy = risk.clone();
    let refunds = bank.behind(ApprovalLayer::new(approvals.clone(), move |r| {
        action(r, *policy.lock().unwrap())
    }));
    let call = start(&refunds, refund(10)).await;
    *risk.lock().unwrap() = Risk::Review;
    approve(&approvals).await;
    sleep(MINUTE).await;
    assert_eq!(bank.books(), []);
    assert_eq!(approve(&approvals).await.risk, Risk::Review);
    call.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn grant_all_approves_in_its_name() {
    let approvals = approvals().grant_all("replay");
    let (bank, refunds) = reviewed(&approvals);
    for _ in 0..2 {
        start(&refunds, refund(10)).await.await.unwrap().unwrap();
    }
    assert_eq!(bank.books().len(), 2);
    let history = approvals.history(None, 10).await.unwrap().requests;
    assert_eq!(history[1].decision.as_ref().unwrap().by, "replay");
}

#[tokio::test(start_paused = true)]
async fn arguments_that_cannot_be_shown_are_refused() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let review = || Action::new("tool", Risk::Review);
    let cases: [(Box<dyn Fn() -> Action + Send + Sync>, Code); 5] = [
        (Box::new(review), Code::Rejected),
        (
            Box::new(move || review().arguments(&u128::MAX)),
            Code::InvalidArguments,
        ),
        (
            Box::new(move || review().arguments(&"x".repeat(1 << 20))),
            Code::TooLarge,
        ),
        (
            Box::new(move || review().arguments(&nested(101))),
            Code::TooLarge,
        ),
        (
            Box::new(move || review().arguments(&nested(100))),
            Code::ApprovalPending,
        ),
    ];
    for (describe, expected) in cases {
        let gate = ApprovalLayer::new(approvals(), move |(): &()| describe());
        let service = gate.layer(service_fn(|()| async { Ok::<_, Failure>(()) }));
        assert_eq!(service.oneshot(()).await.unwrap_err().code(), expected);
    }
}
