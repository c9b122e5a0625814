//! The documented stack of look-up, gate and claim, made by hand over a downstream with books.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt, service_fn};
use tower_approval::{Action, ApprovalLayer, Approvals, Edit, Request, Risk};
use tower_classify::{Code, Failure};
use tower_idempotent::{
    IdempotentLayer, Inquiry, Intent, Ledger, Recovery, ReplayLayer, Settlement, Verdict,
};
use tower_state_store::{
    Entry, Key, MemoryStore, Query, Record, Store, StoreFuture, Version, Written,
};

/// How long each store operation takes, so that calls interleave and can be dropped between two.
pub(super) const TICK: Duration = Duration::from_millis(10);
pub(super) const WINDOW: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) tool: String,
    pub(super) run: Option<String>,
    pub(super) arguments: Value,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Network {
    #[default]
    Works,
    LosesAnswers,
    LosesRequests,
}

#[derive(Clone)]
pub(super) struct Stack {
    pub(super) ledger: Ledger,
    pub(super) approvals: Approvals,
    pub(super) is_once_ever: bool,
    pub(super) has_status_check: bool,
    store: Slow,
    network: Arc<Mutex<Network>>,
    effects: Arc<Mutex<Vec<Call>>>,
}

impl Stack {
    pub(super) fn new() -> Self {
        let store = Slow(MemoryStore::new());
        Self {
            ledger: Ledger::new(store.clone()).reopened_by("book", "cancel"),
            approvals: Approvals::new(store.clone()),
            is_once_ever: false,
            has_status_check: false,
            store,
            network: Arc::default(),
            effects: Arc::default(),
        }
    }

    /// A stack that shares only the store and the downstream with this one.
    pub(super) fn in_another_process(&self) -> Self {
        Self {
            ledger: Ledger::new(self.store.clone()).reopened_by("book", "cancel"),
            approvals: Approvals::new(self.store.clone()),
            ..self.clone()
        }
    }

    /// The answer is the arguments that the caller is told have run.
    pub(super) async fn send(&self, call: &Call) -> Result<Value, Code> {
        let is_once_ever = self.is_once_ever;
        let intent = move |call: &Call| {
            let intent = Intent::new(call.tool.clone()).identity(&call.arguments["order"]);
            let intent = match &call.run {
                Some(run) => intent.in_run(run),
                None => intent.window(WINDOW),
            };
            if is_once_ever {
                intent.forever()
            } else {
                intent
            }
        };
        let mut recovery = Recovery::new();
        if self.has_status_check {
            let effects = self.effects.clone();
            recovery = recovery.status_check(service_fn(move |_: Inquiry<Call>| {
                let found = effects.lock().last().map(|call| call.arguments.clone());
                async { Ok::<_, Failure>(found.map_or(Verdict::NotApplied, Verdict::Applied)) }
            }));
        }
        let stack = self.clone();
        let service = ServiceBuilder::new()
            .layer(ReplayLayer::new(self.ledger.clone(), intent))
            .layer(self.gate())
            .layer(IdempotentLayer::new(self.ledger.clone(), intent).recover(recovery))
            .service_fn(move |call| stack.clone().serve(call));
        let sent = tokio::time::Instant::now();
        let outcome = tower_deadline::scope(sent + 1000 * TICK, service.oneshot(call.clone()));
        outcome.await.map_err(|failure| failure.code())
    }

    /// The same gate, although it claims to have a ledger below it, straight on the downstream.
    pub(super) async fn send_without_ledger(&self, call: &Call) -> Result<Value, Code> {
        let stack = self.clone();
        let service = ServiceBuilder::new()
            .layer(self.gate())
            .service_fn(move |call| stack.clone().serve(call));
        service
            .oneshot(call.clone())
            .await
            .map_err(|failure| failure.code())
    }

    fn gate(
        &self,
    ) -> ApprovalLayer<Call, impl Fn(&mut Value, &Edit) + Clone + Send + Sync + use<>> {
        ApprovalLayer::new(self.approvals.clone(), |call: &Call| {
            let risk = if call.tool == "cancel" {
                Risk::Auto
            } else {
                Risk::Review
            };
            let action = Action::new(&call.tool, risk)
                .arguments(&call.arguments)
                .free_text(["body"])
                .safe_to_repeat();
            match &call.run {
                Some(run) => action.in_run(run),
                None => action,
            }
        })
        .wait(Duration::ZERO)
        .apply_edit(|call: &Call, arguments| {
            Ok::<_, String>(Call {
                arguments,
                ..call.clone()
            })
        })
        .on_edit(|told: &mut Value, edit: &Edit| *told = edit.arguments.clone())
    }

    async fn serve(self, call: Call) -> Result<Value, Failure> {
        let network = *self.network.lock();
        if network != Network::LosesRequests {
            self.effects.lock().push(call.clone());
        }
        match network {
            Network::Works => Ok(call.arguments),
            _ => Err(Failure::ambiguous("the connection was reset")),
        }
    }

    pub(super) fn set(&self, network: Network) {
        *self.network.lock() = network;
    }

    pub(super) fn effects(&self, tool: &str) -> Vec<Value> {
        let effects = self.effects.lock();
        let own = effects.iter().filter(|call| call.tool == tool);
        own.map(|call| call.arguments.clone()).collect()
    }

    pub(super) async fn request(&self) -> Request {
        let [request] = self.approvals.pending().await.unwrap().try_into().unwrap();
        request
    }

    /// Has a call approved, so that it runs when it is made again.
    pub(super) async fn get_approved(&self, call: &Call) {
        assert_eq!(self.send(call).await, Err(Code::ApprovalPending));
        self.approvals
            .approve(&self.request().await, "bo")
            .await
            .unwrap();
    }

    pub(super) async fn leave_in_doubt(&self, call: &Call, network: Network) {
        self.get_approved(call).await;
        self.set(network);
        self.send(call).await.unwrap_err();
        self.set(Network::Works);
    }

    /// Settles every doubt as having happened, and says how many there were.
    pub(super) async fn settle(&self) -> usize {
        let records = self.ledger.in_doubt(None, 9).await.unwrap().records;
        for record in &records {
            let happened = Settlement::Happened(Some(Value::Null));
            self.ledger.settle(record, happened, "al").await.unwrap();
        }
        records.len()
    }
}

#[derive(Clone, Debug)]
struct Slow(MemoryStore);

fn after_a_tick<'a, T: Send + 'a>(
    operation: impl FnOnce() -> StoreFuture<'a, T> + Send + 'a,
) -> StoreFuture<'a, T> {
    StoreFuture::new(async {
        sleep(TICK / 2).await;
        let answer = operation().await;
        sleep(TICK / 2).await;
        answer
    })
}

impl Store for Slow {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        after_a_tick(move || self.0.insert(key, entry))
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        after_a_tick(move || self.0.swap(key, expected, entry))
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        after_a_tick(move || self.0.get(key))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        after_a_tick(move || self.0.list(query))
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.0.expire(limit)
    }
}
