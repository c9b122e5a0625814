//! One tool, defined once for every process that shares a store in a test.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower::{Service, ServiceBuilder, util::BoxCloneService};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_classify::Failure;
use tower_idempotent::{IdempotentLayer, Intent, Ledger, ReplayLayer};

/// How long a racing worker may be silent.
pub const LEASE: Duration = Duration::from_secs(2);

/// How long after that its request may still arrive.
pub const SETTLING_TIME: Duration = Duration::from_secs(2);

/// A call of the tool. The answer is a receipt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refund {
    /// What is refunded.
    pub order: usize,
    /// How much.
    pub cents: u64,
}

impl Refund {
    /// The usual refund of an order.
    pub fn of(order: usize) -> Self {
        Self { order, cents: 1250 }
    }

    /// Names the action.
    pub fn intent(&self) -> Intent {
        let intent = Intent::new("issue_refund").in_run(self.run());
        intent.identity(&self.order).must_match(&self.cents)
    }

    /// In a race, half of the orders have a status check, and the rest have no recovery.
    pub fn has_status_check(&self) -> bool {
        self.order.is_multiple_of(2)
    }

    fn run(&self) -> String {
        format!("run-{}", self.order / 10)
    }
}

/// `payments` behind a review and the ledger. A call does not wait for the reviewer.
pub fn reviewed<S>(
    ledger: &Ledger,
    approvals: &Approvals,
    payments: S,
) -> BoxCloneService<Refund, String, Failure>
where
    S: Service<Refund, Response = String, Error = Failure, Future: Send> + Clone + Send + 'static,
{
    let action = |refund: &Refund| {
        let action = Action::new("issue_refund", Risk::Review);
        action
            .in_run(refund.run())
            .arguments(refund)
            .safe_to_repeat()
    };
    let gate = ApprovalLayer::new(approvals.clone(), action)
        .apply_edit(|_, arguments| serde_json::from_value(arguments))
        .wait(Duration::ZERO);
    ServiceBuilder::new()
        .boxed_clone()
        .layer(ReplayLayer::new(ledger.clone(), Refund::intent))
        .layer(gate)
        .layer(IdempotentLayer::new(ledger.clone(), Refund::intent))
        .service(payments)
}
