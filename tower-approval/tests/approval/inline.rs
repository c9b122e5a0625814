use std::sync::{Arc, Mutex};

use tokio::time::sleep;
use tower_approval::{Answer, ApprovalLayer, Approvals, RequestId, Risk};
use tower_classify::{Code, Failure};

use crate::bank::*;

/// A client that answers after ten seconds, and the requests that it was asked about.
fn client(
    approvals: &Approvals,
    bank: &Bank,
    risk: Risk,
    answer: Result<Answer, Failure>,
) -> (Refunds, Arc<Mutex<Vec<RequestId>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let refunds = bank.behind(ApprovalLayer::new(approvals.clone(), move |r| {
        let (log, answer) = (log.clone(), answer.clone());
        action(r, risk).confirm_with(|request| async move {
            log.lock().unwrap().push(request.id);
            sleep(10 * SECOND).await;
            answer
        })
    }));
    (refunds, asked)
}

fn yes() -> Result<Answer, Failure> {
    Ok(Answer::Yes { by: "user".into() })
}

#[tokio::test(start_paused = true)]
async fn identical_calls_ask_the_client_once() {
    let (approvals, bank) = (approvals(), Bank::default());
    let (refunds, asked) = client(&approvals, &bank, Risk::Confirm, yes());
    for call in [
        start(&refunds, refund(10)).await,
        start(&refunds, refund(10)).await,
    ] {
        let _ = call.await.unwrap();
    }
    assert_eq!((asked.lock().unwrap().len(), bank.books().len()), (1, 1));
    let entry = approvals.history(None, 1).await.unwrap().requests.remove(0);
    assert_eq!(entry.decision.unwrap().by, "user");
}

#[tokio::test(start_paused = true)]
async fn a_twin_asks_when_the_asker_goes_away() {
    let bank = Bank::default();
    let (refunds, _) = client(&approvals(), &bank, Risk::Confirm, yes());
    let asker = start(&refunds, refund(10)).await;
    let twin = start(&refunds, refund(10)).await;
    asker.abort();
    twin.await.unwrap().unwrap();
    assert_eq!(bank.books().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_no_is_remembered() {
    let no = Ok(Answer::No {
        by: "user".into(),
        reason: String::new(),
    });
    let (refunds, asked) = client(&approvals(), &Bank::default(), Risk::Confirm, no);
    assert_eq!(code(&refunds, refund(10)).await, Code::Denied);
    assert_eq!(code(&refunds, reworded(10)).await, Code::Denied);
    assert_eq!(asked.lock().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_approver_that_fails_or_defers_is_asked_again_about_the_same_request() {
    for (failure, expected) in [
        (
            Failure::ambiguous("the client went away"),
            Code::ApprovalUnavailable,
        ),
        (
            Failure::new(Code::InputRequired, "confirm"),
            Code::InputRequired,
        ),
    ] {
        let (approvals, bank) = (approvals(), Bank::default());
        let (first, asked) = client(&approvals, &bank, Risk::Confirm, Err(failure));
        assert_eq!(code(&first, refund(10)).await, expected);
        assert_eq!(bank.books(), []);

        let (second, asked_again) = client(&approvals, &bank, Risk::Confirm, yes());
        start(&second, refund(10)).await.await.unwrap().unwrap();
        assert_eq!(*asked.lock().unwrap(), *asked_again.lock().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn the_queue_can_decide_while_the_client_thinks() {
    let (approvals, bank) = (approvals(), Bank::default());
    let call = start(
        &client(&approvals, &bank, Risk::Confirm, yes()).0,
        refund(10),
    )
    .await;
    let request = the_request(&approvals).await;
    approvals.deny(&request, "reviewer", "no").await.unwrap();
    assert_eq!(failure(call).await.code(), Code::Denied);
}

#[tokio::test(start_paused = true)]
async fn a_review_never_goes_to_the_client() {
    let (refunds, asked) = client(&approvals(), &Bank::default(), Risk::Review, yes());
    assert_eq!(code(&refunds, refund(10)).await, Code::ApprovalPending);
    assert!(asked.lock().unwrap().is_empty());
}
