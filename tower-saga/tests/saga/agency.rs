//! A downstream that follows a script and keeps books, and a process that books trips with it.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_classify::Failure;
use tower_deadline::DeadlineLayer;
use tower_idempotent::{Ledger, Recovery};
use tower_saga::{OnFailure, Outcome, Report, Sagas, StepLayer, Undo, Undoing, Workflow};
use tower_state_store::{MemoryStore, Store};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Booking {
    run: String,
    item: String,
    key: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Act {
    Refuse,
    Take(Duration),
    CommitThenHang,
}

#[derive(Default)]
struct Books {
    script: Vec<(&'static str, Act)>,
    keys: HashMap<String, String>,
    effects: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Agency {
    pub(crate) store: Arc<dyn Store>,
    books: Arc<Mutex<Books>>,
    honours_keys: bool,
}

pub(crate) struct Process {
    pub(crate) ledger: Ledger,
    pub(crate) sagas: Sagas,
    pub(crate) workflow: Workflow,
    step: BoxCloneSyncService<Booking, String, Failure>,
}

impl Agency {
    pub(crate) fn new(script: impl IntoIterator<Item = (&'static str, Act)>) -> Self {
        let books = Books {
            script: script.into_iter().collect(),
            ..Books::default()
        };
        Self {
            store: Arc::new(MemoryStore::new()),
            books: Arc::new(Mutex::new(books)),
            honours_keys: true,
        }
    }

    pub(crate) fn without_keys(mut self) -> Self {
        self.honours_keys = false;
        self
    }

    /// What really happened, such as `a b -b`, where `-b` cancelled b's ticket.
    pub(crate) fn effects(&self) -> String {
        self.books.lock().effects.join(" ")
    }

    async fn serve(self, what: String, key: String) -> Result<String, Failure> {
        let act = {
            let script = &mut self.books.lock().script;
            let next = script.iter().position(|(name, _)| *name == what);
            next.map(|at| script.remove(at).1)
        };
        match act {
            Some(Act::Refuse) => return Err(Failure::fatal(format!("no {what}"))),
            Some(Act::Take(time)) => sleep(time).await,
            _ => {}
        }
        let seen = self.books.lock().keys.insert(key, what.clone());
        if !(self.honours_keys && seen.is_some()) {
            self.books.lock().effects.push(what.clone());
        }
        match act {
            Some(Act::CommitThenHang) => pending().await,
            _ => Ok(format!("ticket {what}")),
        }
    }

    /// A process that shares only the store and the downstream with others.
    pub(crate) fn process(&self, on_failure: OnFailure) -> Process {
        let ledger = Ledger::new(self.store.clone()).reopened_by("book", "clear");
        let sagas = Sagas::new(ledger.clone());
        let (booker, canceller) = (self.clone(), self.clone());
        let mut layer = StepLayer::new(&sagas, "book", |it: &Booking, intent| {
            match it.item.as_str() {
                "once" => intent.in_run(&it.run).identity(&it.item).forever(),
                _ => intent.in_run(&it.run).identity(&it.item),
            }
        })
        .with_key(|booking, key| booking.key = key.to_string());
        let mut undo = Undo::new(service_fn(move |undo: Undoing<Booking, String>| {
            let ticket = undo.result.unwrap_or(undo.request.item);
            let cancel =
                (canceller.clone()).serve(format!("-{}", ticket.replace("ticket ", "")), undo.key);
            async { cancel.await.map(drop) }
        }));
        if self.honours_keys {
            layer = layer.recover(Recovery::new().resend());
            undo = undo.recover(Recovery::new().resend());
        }
        let book = service_fn(move |it: Booking| booker.clone().serve(it.item, it.key));
        let step = layer.layer(DeadlineLayer::new(20 * SECOND).layer(book));
        Process {
            workflow: Workflow::new(&sagas, on_failure).step(&step, undo),
            step: BoxCloneSyncService::new(step),
            sagas,
            ledger,
        }
    }
}

impl Process {
    pub(crate) async fn book(&self, run: &str, item: &str) -> Result<String, Failure> {
        let booking = Booking {
            run: run.into(),
            item: item.into(),
            key: String::new(),
        };
        self.step.clone().oneshot(booking).await
    }

    pub(crate) async fn book_each(&self, run: &str, items: &str) -> Result<(), Failure> {
        for item in items.split(' ') {
            self.book(run, item).await?;
        }
        Ok(())
    }

    /// Books the items in turn, as the run `trip`.
    pub(crate) async fn trip(&self, items: &str) -> Outcome<()> {
        let body = |_| self.book_each("trip", items);
        self.workflow.run("trip", body).await.unwrap()
    }
}

/// Each step's item and status, such as `a:undone b:in_doubt`.
pub(crate) fn summary(report: &Report) -> String {
    let steps = report.steps.iter();
    let steps = steps.map(|it| format!("{}:{}", it.request["item"].as_str().unwrap(), it.status));
    steps.collect::<Vec<_>>().join(" ")
}

/// Drops `work` after a second, as a crash would.
pub(crate) async fn interrupt(work: impl Future) {
    assert!(tokio::time::timeout(SECOND, work).await.is_err());
}
