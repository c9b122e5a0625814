//! A fake downstream that keeps its own books, and a gate in front of it.

use std::{
    collections::VecDeque,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{task::JoinHandle, time::sleep};
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneService};
use tower_approval::{Action, ApprovalLayer, Approvals, Request, Risk};
use tower_classify::{Code, Failure};
use tower_idempotent::{IdempotentLayer, Intent, Ledger, Recovery};
use tower_state_store::MemoryStore;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refund {
    pub(crate) run: String,
    pub(crate) cents: u64,
    pub(crate) reason: String,
}

pub(crate) fn refund(cents: u64) -> Refund {
    Refund {
        run: "run-1".into(),
        cents,
        reason: "broken".into(),
    }
}

pub(crate) fn reworded(cents: u64) -> Refund {
    Refund {
        reason: "it was damaged".into(),
        ..refund(cents)
    }
}

pub(crate) fn action(r: &Refund, risk: Risk) -> Action {
    Action::new("refund", risk)
        .in_run(&r.run)
        .arguments(r)
        .free_text(["reason"])
}

pub(crate) fn review(r: &Refund) -> Action {
    action(r, Risk::Review)
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Refuse,
    LoseReply,
    Hang,
    Panic,
}

pub(crate) type Refunds = BoxCloneService<Refund, String, Failure>;

#[derive(Clone, Default)]
pub(crate) struct Bank {
    books: Arc<Mutex<Vec<Refund>>>,
    faults: Arc<Mutex<VecDeque<Fault>>>,
}

impl Bank {
    pub(crate) fn next_call(&self, fault: Fault) {
        self.faults.lock().unwrap().push_back(fault);
    }

    pub(crate) fn books(&self) -> Vec<Refund> {
        self.books.lock().unwrap().clone()
    }

    /// Takes a second over each call.
    pub(crate) fn service(&self) -> Refunds {
        let bank = self.clone();
        BoxCloneService::new(service_fn(move |refund: Refund| {
            let bank = bank.clone();
            async move {
                let fault = bank.faults.lock().unwrap().pop_front();
                if !matches!(fault, Some(Fault::Refuse)) {
                    bank.books.lock().unwrap().push(refund.clone());
                }
                sleep(SECOND).await;
                match fault {
                    None => Ok(format!("refunded {}", refund.cents)),
                    Some(Fault::Refuse) => Err(Failure::retryable("busy")),
                    Some(Fault::LoseReply) => Err(Failure::ambiguous("reset")),
                    Some(Fault::Hang) => pending().await,
                    Some(Fault::Panic) => panic!("the tool panicked, as this test asked"),
                }
            }
        }))
    }

    pub(crate) fn behind(&self, gate: ApprovalLayer<Refund>) -> Refunds {
        BoxCloneService::new(gate.layer(self.service()))
    }

    /// The gate between a ledger's layers. A later call resends a doubt, and the books show each request.
    pub(crate) fn between(&self, ledger: &Ledger, gate: ApprovalLayer<Refund>) -> Refunds {
        let intent = |r: &Refund| Intent::new("refund").in_run(&r.run).identity(&r.cents);
        let claim = IdempotentLayer::new(ledger.clone(), intent)
            .with_key(|_, _| {})
            .recover(Recovery::new().resend().one_send_a_call());
        BoxCloneService::new(
            claim
                .replay_layer()
                .layer(gate.layer(claim.layer(self.service()))),
        )
    }
}

pub(crate) fn approvals() -> Approvals {
    Approvals::new(MemoryStore::new())
}

pub(crate) fn ledger() -> Ledger {
    Ledger::new(MemoryStore::new())
}

/// Refunds that all need a review.
pub(crate) fn reviewed(approvals: &Approvals) -> (Bank, Refunds) {
    let bank = Bank::default();
    let refunds = bank.behind(ApprovalLayer::new(approvals.clone(), review));
    (bank, refunds)
}

pub(crate) type Call = JoinHandle<Result<String, Failure>>;

/// Starts a call, and lets it get as far as it can at once.
pub(crate) async fn start(refunds: &Refunds, refund: Refund) -> Call {
    let mut refunds = refunds.clone();
    let call = tokio::spawn(async move { refunds.ready().await?.call(refund).await });
    sleep(Duration::from_millis(1)).await;
    call
}

pub(crate) async fn failure(call: Call) -> Failure {
    call.await.unwrap().unwrap_err()
}

pub(crate) async fn code(refunds: &Refunds, refund: Refund) -> Code {
    failure(start(refunds, refund).await).await.code()
}

pub(crate) async fn the_request(approvals: &Approvals) -> Request {
    let mut pending = approvals.pending().await.unwrap();
    assert_eq!(pending.len(), 1, "{pending:?}");
    pending.remove(0)
}

pub(crate) async fn approve(approvals: &Approvals) -> Request {
    let request = the_request(approvals).await;
    approvals.approve(&request, "reviewer").await.unwrap();
    request
}

pub(crate) async fn assert_no_prompt(approvals: &Approvals) {
    assert_eq!(approvals.pending().await.unwrap(), []);
}
