//! The approval gate between the ledger's look-up and its claim.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{task::JoinHandle, time::sleep};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneService};
use tower_approval::{Action, ApprovalLayer, Approvals, Request, Risk};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{IdempotentLayer, Intent, Ledger, Recovery, ReplayLayer};
use tower_state_store::MemoryStore;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
struct Refund {
    order: u64,
    cents: u64,
    reason: String,
    key: Option<String>,
}

fn refund(order: u64, cents: u64, reason: &str) -> Refund {
    let reason = reason.into();
    Refund {
        order,
        cents,
        reason,
        key: None,
    }
}

#[derive(Default)]
struct Payments {
    books: Vec<(u64, u64)>,
    keys: HashSet<String>,
    loses_replies: bool,
}

struct Stack {
    approvals: Approvals,
    payments: Arc<Mutex<Payments>>,
    refunds: BoxCloneService<Refund, String, Failure>,
}

impl Stack {
    fn new(recovery: Recovery<Refund, String>, safe_to_repeat: bool) -> Self {
        let store = MemoryStore::new();
        let (ledger, approvals) = (Ledger::new(store.clone()), Approvals::new(store));
        let intent = |r: &Refund| {
            Intent::new("refund")
                .in_run("run")
                .identity(&r.order)
                .must_match(&r.cents)
        };
        let gate = ApprovalLayer::new(approvals.clone(), move |r: &Refund| {
            let action = Action::new("refund", Risk::Review).in_run("run");
            let action = action.arguments(r).free_text(["reason"]);
            if safe_to_repeat {
                action.safe_to_repeat()
            } else {
                action
            }
        })
        .apply_edit(|_, arguments| serde_json::from_value(arguments))
        .on_edit(|receipt: &mut String, _| receipt.push_str(", edited"));
        let claim = IdempotentLayer::new(ledger.clone(), intent)
            .with_key(|r: &mut Refund, key| r.key = Some(key.to_string()))
            .recover(recovery);

        let payments = Arc::new(Mutex::new(Payments::default()));
        let downstream = payments.clone();
        let refunds = ServiceBuilder::new()
            .boxed_clone()
            .layer(ReplayLayer::new(ledger, intent))
            .layer(gate)
            .layer(claim)
            .concurrency_limit(1)
            .service_fn(move |refund: Refund| {
                let mut payments = downstream.lock().unwrap();
                if payments.keys.insert(refund.key.unwrap()) {
                    payments.books.push((refund.order, refund.cents));
                }
                let is_lost = payments.loses_replies;
                async move {
                    sleep(SECOND).await;
                    if is_lost {
                        return Err(Failure::ambiguous("reset"));
                    }
                    Ok(format!("refunded {}", refund.cents))
                }
            });
        Self {
            approvals,
            payments,
            refunds,
        }
    }

    async fn start(&self, refund: Refund) -> JoinHandle<Result<String, Failure>> {
        let call = tokio::spawn(self.refunds.clone().oneshot(refund));
        sleep(SECOND / 100).await;
        call
    }

    async fn call(&self, refund: Refund) -> Result<String, Failure> {
        self.refunds.clone().oneshot(refund).await
    }

    async fn request(&self) -> Request {
        let [request] = self.approvals.pending().await.unwrap().try_into().unwrap();
        request
    }

    async fn approve(&self) {
        self.approvals
            .approve(&self.request().await, "reviewer")
            .await
            .unwrap();
    }

    async fn assert_ends_with(&self, books: &[(u64, u64)]) {
        assert_eq!(self.approvals.pending().await.unwrap(), []);
        assert_eq!(self.payments.lock().unwrap().books, books);
    }
}

#[tokio::test(start_paused = true)]
async fn identical_calls_share_one_prompt_and_all_get_the_result() {
    for safe_to_repeat in [false, true] {
        let stack = Stack::new(Recovery::new(), safe_to_repeat);
        let mut calls = Vec::new();
        for _ in 0..10 {
            calls.push(stack.start(refund(7, 10, "broken")).await);
        }
        stack.approve().await;
        for call in calls {
            assert_eq!(call.await.unwrap().unwrap(), "refunded 10");
        }
        assert_eq!(
            stack.call(refund(7, 10, "damaged")).await.unwrap(),
            "refunded 10"
        );
        stack.assert_ends_with(&[(7, 10)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_original_of_an_edited_call_is_a_replay_that_reports_the_edit() {
    for (safe_to_repeat, order) in [(false, 7), (false, 8), (true, 7), (true, 8)] {
        let stack = Stack::new(Recovery::new(), safe_to_repeat);
        let original = refund(7, 1000, "broken");
        let calls = [
            stack.start(original.clone()).await,
            stack.start(original.clone()).await,
        ];
        let edit = json!(refund(order, 10, "broken"));
        stack
            .approvals
            .edit(&stack.request().await, "reviewer", edit)
            .await
            .unwrap();
        for call in calls {
            assert_eq!(call.await.unwrap().unwrap(), "refunded 10, edited");
        }
        assert_eq!(stack.call(original).await.unwrap(), "refunded 10, edited");
        stack.assert_ends_with(&[(order, 10)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_approval_covers_a_reworded_recovery() {
    let stack = Stack::new(Recovery::new().resend(), true);
    stack.payments.lock().unwrap().loses_replies = true;
    let call = stack.start(refund(7, 10, "broken")).await;
    stack.approve().await;
    assert_eq!(call.await.unwrap().unwrap_err().class(), Class::Ambiguous);

    stack.payments.lock().unwrap().loses_replies = false;
    sleep(3600 * SECOND).await;
    assert_eq!(
        stack.call(refund(7, 10, "damaged")).await.unwrap(),
        "refunded 10, edited",
        "the caller is told that it went in the earlier words"
    );
    stack.assert_ends_with(&[(7, 10)]).await;
}

#[tokio::test(start_paused = true)]
async fn the_original_of_an_edited_call_in_doubt_has_no_second_effect() {
    for (safe_to_repeat, order) in [(false, 7), (false, 8), (true, 7), (true, 8)] {
        let stack = Stack::new(Recovery::new().resend(), safe_to_repeat);
        let original = refund(7, 1000, "broken");
        let call = stack.start(original.clone()).await;
        let (request, edit) = (stack.request().await, json!(refund(order, 10, "broken")));
        stack
            .approvals
            .edit(&request, "reviewer", edit)
            .await
            .unwrap();
        sleep(SECOND / 2).await;
        call.abort();

        sleep(SECOND).await;
        let repeat = stack.call(original).await.map_err(|failure| failure.code());
        assert_eq!(repeat, Ok("refunded 10, edited".to_owned()));
        stack.assert_ends_with(&[(order, 10)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_a_doubt_that_cannot_be_recovered() {
    let stack = Stack::new(Recovery::new(), false);
    let call = stack.start(refund(7, 10, "broken")).await;
    stack.approve().await;
    sleep(SECOND / 2).await;
    call.abort();

    sleep(3600 * SECOND).await;
    let failure = stack.call(refund(7, 10, "damaged")).await.unwrap_err();
    assert_eq!(failure.code(), Code::OutcomeUnknown);
    stack.assert_ends_with(&[(7, 10)]).await;
}
