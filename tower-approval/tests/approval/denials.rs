use tokio::time::sleep;
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_classify::Code;

use crate::bank::*;

async fn deny(approvals: &Approvals) {
    let request = &approvals.pending().await.unwrap()[0];
    approvals
        .deny(request, "reviewer", "too large")
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_denial_holds_for_the_run_whatever_the_free_text_or_risk() {
    let approvals = approvals();
    let (bank, refunds) = reviewed(&approvals);
    let call = start(&refunds, refund(1000)).await;
    deny(&approvals).await;
    assert!(failure(call).await.message().contains("too large"));

    sleep(48 * HOUR).await;
    let laxer = bank.behind(ApprovalLayer::new(approvals.clone(), |r| {
        action(r, Risk::Confirm)
    }));
    assert_eq!(code(&refunds, refund(1000)).await, Code::Denied);
    assert_eq!(code(&refunds, reworded(1000)).await, Code::Denied);
    assert_eq!(code(&laxer, reworded(1000)).await, Code::Denied);
    assert_no_prompt(&approvals).await;

    let other_run = Refund {
        run: "run-2".into(),
        ..refund(1000)
    };
    assert_eq!(code(&refunds, other_run).await, Code::ApprovalPending);
    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    assert_eq!(bank.books(), []);
}

#[tokio::test(start_paused = true)]
async fn a_denial_ends_the_wait_of_a_rewording() {
    let approvals = approvals();
    let (_, refunds) = reviewed(&approvals);
    let first = start(&refunds, refund(1000)).await;
    let second = start(&refunds, reworded(1000)).await;
    deny(&approvals).await;
    assert_eq!(failure(first).await.code(), Code::Denied);
    assert_eq!(failure(second).await.code(), Code::Denied);
    assert_no_prompt(&approvals).await;
}

#[tokio::test(start_paused = true)]
async fn without_a_run_a_denial_holds_for_a_window() {
    let approvals = approvals();
    let refunds = Bank::default().behind(ApprovalLayer::new(approvals.clone(), |r| {
        Action::new("refund", Risk::Review).arguments(r)
    }));
    code(&refunds, refund(10)).await;
    deny(&approvals).await;
    sleep(9 * MINUTE).await;
    assert_eq!(code(&refunds, refund(10)).await, Code::Denied);
    sleep(MINUTE).await;
    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
}

#[tokio::test(start_paused = true)]
async fn a_denial_voids_the_unused_approval_of_another_wording() {
    let (approvals, bank) = (approvals(), Bank::default());
    let refunds = bank.behind(ApprovalLayer::new(approvals.clone(), review).wait(SECOND));
    code(&refunds, refund(1000)).await;
    approve(&approvals).await;
    code(&refunds, reworded(1000)).await;
    deny(&approvals).await;
    assert_eq!(code(&refunds, refund(1000)).await, Code::Denied);
    assert_eq!(bank.books(), []);
}
