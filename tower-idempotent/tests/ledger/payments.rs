//! A downstream that keeps its own books.

use std::{
    collections::{HashMap, VecDeque},
    future::pending,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneService};
use tower_classify::{Code, Failure};
use tower_idempotent::{IdempotentLayer, Inquiry, Intent, Ledger, Recovery, Verdict};
use tower_state_store::MemoryStore;

pub(crate) type Stack = BoxCloneService<Refund, Receipt, Failure>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refund {
    pub(crate) run: String,
    pub(crate) order: Option<u64>,
    pub(crate) cents: u64,
    pub(crate) note: String,
    pub(crate) key: Option<String>,
    pub(crate) original: Option<Box<Refund>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) number: usize,
    pub(crate) cents: u64,
    pub(crate) replayed: bool,
    pub(crate) change: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Refuse(Code),
    LoseRequest,
    LoseReply,
    Hang,
    Panic,
    CommitAfter(Duration),
}

#[derive(Clone, Default)]
pub(crate) struct Payments(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    honours_keys: bool,
    faults: VecDeque<Fault>,
    requests: Vec<Refund>,
    effects: Vec<Refund>,
    by_key: HashMap<String, usize>,
}

impl Payments {
    pub(crate) fn honouring_keys() -> Self {
        let payments = Self::default();
        payments.0.lock().honours_keys = true;
        payments
    }

    pub(crate) fn with(self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.0.lock().faults = faults.into_iter().collect();
        self
    }

    pub(crate) fn effects(&self) -> Vec<Refund> {
        self.0.lock().effects.clone()
    }

    pub(crate) fn requests(&self) -> Vec<Refund> {
        self.0.lock().requests.clone()
    }

    pub(crate) fn service(&self) -> Stack {
        let payments = self.clone();
        service_fn(move |refund| payments.clone().serve(refund)).boxed_clone()
    }

    pub(crate) fn behind(&self, layer: IdempotentLayer<Refund, Receipt>) -> Stack {
        layer.layer(self.service()).boxed_clone()
    }

    pub(crate) fn status_check(&self) -> Recovery<Refund, Receipt> {
        let books = self.0.clone();
        Recovery::new().status_check(service_fn(move |inquiry: Inquiry<Refund>| {
            let books = books.lock();
            let found = books.by_key.get(&inquiry.key.to_string());
            let verdict = found.map_or(Verdict::NotApplied, |&at| {
                Verdict::Applied(books.receipt(at))
            });
            async { Ok::<_, Failure>(verdict) }
        }))
    }

    async fn serve(self, refund: Refund) -> Result<Receipt, Failure> {
        let fault = {
            let mut books = self.0.lock();
            books.requests.push(refund.clone());
            books.faults.pop_front()
        };
        match fault {
            Some(Fault::Refuse(code)) => return Err(Failure::new(code, "refused")),
            Some(Fault::LoseRequest) => return Err(Failure::ambiguous("reset")),
            Some(Fault::CommitAfter(time)) => sleep(time).await,
            _ => {}
        }
        let receipt = self.0.lock().commit(refund)?;
        match fault {
            Some(Fault::LoseReply) => Err(Failure::ambiguous("reset")),
            Some(Fault::Hang) => pending().await,
            Some(Fault::Panic) => panic!("after the commit"),
            _ => Ok(receipt),
        }
    }
}

impl Books {
    fn commit(&mut self, refund: Refund) -> Result<Receipt, Failure> {
        let key = refund.key.clone().unwrap_or_default();
        match self.by_key.get(&key).filter(|_| self.honours_keys) {
            Some(&at) if self.effects[at] == refund => Ok(self.receipt(at)),
            Some(_) => Err(Failure::fatal("a known key with another body")),
            None => {
                self.by_key.insert(key, self.effects.len());
                self.effects.push(refund);
                Ok(self.receipt(self.effects.len() - 1))
            }
        }
    }

    fn receipt(&self, at: usize) -> Receipt {
        Receipt {
            number: at + 1,
            cents: self.effects[at].cents,
            ..Receipt::default()
        }
    }
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const DAY: Duration = secs(24 * 3600);

pub(crate) fn refund(order: u64, cents: u64) -> Refund {
    Refund {
        run: "run".into(),
        order: Some(order),
        cents,
        ..Refund::default()
    }
}

pub(crate) fn reworded(order: u64, cents: u64) -> Refund {
    Refund {
        note: "in other words".into(),
        ..refund(order, cents)
    }
}

pub(crate) fn intent(refund: &Refund) -> Intent {
    let this = Intent::new("refund")
        .in_run(&refund.run)
        .identity(&refund.order)
        .must_match(&refund.cents);
    match &refund.original {
        Some(original) => this.edited_from(intent(original), &refund.cents),
        None => this,
    }
}

pub(crate) fn ledger() -> Ledger {
    Ledger::new(MemoryStore::new())
}

pub(crate) fn mark(receipt: &mut Receipt, replay: &tower_idempotent::Replayed<'_>) {
    receipt.replayed = true;
    if let Some(change) = replay.change() {
        receipt.change = Some(change.to_string());
    }
}

pub(crate) fn layer(ledger: &Ledger) -> IdempotentLayer<Refund, Receipt> {
    layer_by(ledger, intent)
}

pub(crate) fn layer_by(
    ledger: &Ledger,
    intent: fn(&Refund) -> Intent,
) -> IdempotentLayer<Refund, Receipt> {
    IdempotentLayer::new(ledger.clone(), intent)
        .with_key(|refund, key| refund.key = Some(key.to_string()))
        .on_replay(mark)
}

pub(crate) fn call(stack: &Stack, refund: Refund) -> tower_idempotent::ResponseFuture<Receipt> {
    let mut stack = stack.clone();
    Box::pin(async move { stack.ready().await?.call(refund).await })
}

pub(crate) async fn code_of(stack: &Stack, refund: Refund) -> Code {
    call(stack, refund).await.unwrap_err().code()
}

/// Starts a call, and lets it get as far as it can.
pub(crate) async fn start(
    stack: &Stack,
    refund: Refund,
) -> tokio::task::JoinHandle<Result<Receipt, Failure>> {
    let task = tokio::spawn(call(stack, refund));
    sleep(Duration::from_millis(1)).await;
    task
}

/// Starts a call and never polls or drops it again, as if its process had died.
pub(crate) async fn crash(stack: &Stack, refund: Refund) {
    let mut future = call(stack, refund);
    assert!(futures_util::FutureExt::now_or_never(&mut future).is_none());
    std::mem::forget(future);
}
