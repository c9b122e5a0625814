//! What an idle worker asks of the store.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_harness::{Failure, Harness, Invocation, OnFailure, RunStatus, Tool, ToolDefinition};
use tower_state_store::{
    Entry, Key, MemoryStore, Query, Record, Store, StoreFuture, Version, Written,
};

use super::{
    worker::{plan, trips},
    world::{BY_ORDER, MINUTE, object, write},
};
use crate::shop::SECOND;

#[derive(Debug, Default)]
struct CountingStore {
    records: MemoryStore,
    operations: AtomicUsize,
    rows: AtomicUsize,
}

impl CountingStore {
    fn count(&self, rows: usize) -> &MemoryStore {
        self.operations.fetch_add(1, Relaxed);
        self.rows.fetch_add(rows, Relaxed);
        &self.records
    }

    fn take(&self) -> (usize, usize) {
        (self.operations.swap(0, Relaxed), self.rows.swap(0, Relaxed))
    }
}

impl Store for CountingStore {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        self.count(1).insert(key, entry)
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        self.count(1).swap(key, expected, entry)
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.count(1).get(key)
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        StoreFuture::new(async {
            let records = self.records.list(query).await?;
            self.count(records.len());
            Ok(records)
        })
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.count(0).expire(limit)
    }
}

/// The operations and rows of ten idle minutes. Half of the runs await a reviewer, and half an operator.
async fn idle_load(runs: usize) -> (usize, usize) {
    let store = Arc::new(CountingStore::default());
    let policy = [
        "approval.wait = '0s'\n".to_owned(),
        write("pay", "review", &[BY_ORDER]),
        write("mail", "auto", &[BY_ORDER, "breaker_failures = 1000000"]),
    ];
    let tools = ["pay", "mail"].map(|name| {
        let service = service_fn(move |_: Invocation| async move {
            match name {
                "pay" => Ok(Value::Null),
                _ => Err(Failure::ambiguous("reset")),
            }
        });
        let schema = object(json!({ "order": {}, "body": {} }));
        Tool::from_service(ToolDefinition::new(name, "", schema), service)
    });
    let builder = Harness::builder(policy.concat().parse().unwrap());
    let builder = builder.store(store.clone()).tools(tools);
    let harness = builder.build().await.unwrap();
    let trips = trips(&harness, OnFailure::Resume);
    for run in 0..runs {
        let outcome = trips.run(run.to_string(), plan(["pay", "mail"][2 * run / runs]));
        let status = outcome.await.unwrap().report.status;
        assert_eq!(status, Some(RunStatus::Suspended));
    }

    store.take();
    let _worker = trips.start_worker().unwrap();
    sleep(10 * MINUTE - SECOND / 4).await;
    let load = store.take();

    let approvals = harness.approvals();
    let request = approvals.queue(None, 1).await.unwrap().requests.remove(0);
    approvals.approve(&request, "bo").await.unwrap();
    sleep(2 * SECOND).await;
    let report = harness.sagas().report(request.run.unwrap()).await.unwrap();
    assert_eq!(report.unwrap().run.status, RunStatus::Finished);
    load
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_suspended_runs_cost_no_more_than_a_hundred() {
    let (few, many) = (idle_load(100).await, idle_load(10_000).await);
    println!("operations and rows: {few:?} for 100 runs, {many:?} for 10,000");
    assert!(many.0 <= few.0 && many.1 <= few.1, "{few:?} {many:?}");
}
