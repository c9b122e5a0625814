//! The process that is killed. It asks its parent before every request and every write.

use std::{env, net::SocketAddr, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower::service_fn;
use tower_harness::{
    Harness, Invocation, OnFailure, Policy, Run, RunStatus, Tool, ToolCall, ToolDefinition,
    ToolError,
};
use tower_state_store::{Entry, Key, Query, Record, Store, StoreFuture, Version, Written};

pub(super) const JOB: &str = "SAGA_WORKER_JOB";

const POLICY: &str = r#"
    approval.wait = "0s"

    [tools]
    book_flight = { effect = "write", risk = "auto", identity = "all", key_argument = "key", undo = "cancel_flight", reopened_by = ["cancel_flight"] }
    book_hotel = { effect = "write", risk = "auto", identity = "all", status_check = "find_hotel", undo = "cancel_hotel" }
    book_car = { effect = "write", risk = "auto", identity = "all", key_argument = "key", undo = "cancel_car" }
    pay = { effect = "write", risk = "review", identity = "all", status_check = "find_payment" }
    cancel_flight = { effect = "write", risk = "auto", identity = ["booking"], key_argument = "key" }
    cancel_hotel = { effect = "write", risk = "auto", identity = ["booking"], status_check = "find_cancellation" }
    cancel_car = { effect = "write", risk = "auto", identity = ["booking"], key_argument = "key" }
    find_hotel = { effect = "read", risk = "auto" }
    find_payment = { effect = "read", risk = "auto" }
    find_cancellation = { effect = "read", risk = "auto" }
"#;

async fn ask(parent: SocketAddr, what: &str, arguments: &Value) -> Value {
    let mut connection = TcpStream::connect(parent).await.unwrap();
    let line = format!("{}\n", json!([what, arguments]));
    connection.write_all(line.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    connection.read_to_end(&mut answer).await.unwrap();
    serde_json::from_slice(&answer).unwrap()
}

#[tokio::test]
#[ignore = "the child process of the tests beside it"]
async fn trip() {
    let Ok(job) = env::var(JOB) else { return };
    let (parent, database, on_failure): (SocketAddr, String, OnFailure) =
        serde_json::from_str(&job).unwrap();
    let mut policy: Policy = POLICY.parse().unwrap();
    for tool in policy.tools.values_mut() {
        // The parent serves no request of a worker that it has killed.
        tool.settle_after = Duration::from_millis(10);
    }
    let agency = service_fn(move |call: Invocation| async move {
        match ask(parent, call.name(), call.arguments()).await {
            Value::Null => Err(ToolError::rejected("the card was declined")),
            answer => Ok(answer),
        }
    });
    let schema = json!({ "properties": { "city": {}, "booking": {}, "key": {} } });
    let tool =
        |name: &String| Tool::from_service(ToolDefinition::new(name, "", schema.clone()), agency);
    let tools: Vec<_> = policy.tools.keys().map(tool).collect();
    let harness = Harness::builder(policy)
        .store(Announced(
            parent,
            tower_state_store::open(&database).await.unwrap(),
        ))
        .ledger(|ledger| ledger.lease(Duration::from_secs(600)));
    let harness = harness.tools(tools).build().await.unwrap();

    let body = async |run: Run| {
        for tool in super::BOOKED.split(' ') {
            let arguments = match tool {
                "cancel_flight" => json!({ "city": "Lisbon", "booking": "flight" }),
                _ => json!({ "city": "Lisbon" }),
            };
            run.call(ToolCall::new(tool, arguments)).await.outcome?;
        }
        Ok(())
    };
    let trips = harness.workflow(on_failure);
    let mut report = trips.run("trip", body).await.unwrap().report;
    if report.status == Some(RunStatus::Suspended) {
        ask(parent, "review", &Value::Null).await;
        report = trips.run("trip", body).await.unwrap().report;
    }
    let unfinished = harness
        .sagas()
        .unfinished(None, 9)
        .await
        .unwrap()
        .runs
        .len();
    ask(
        parent,
        "ended",
        &json!({ "status": report.status, "unfinished": unfinished }),
    )
    .await;
}

#[derive(Debug)]
struct Announced(SocketAddr, Arc<dyn Store>);

impl Store for Announced {
    fn insert(&self, key: Key, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::new(async move {
            ask(self.0, "write", &Value::Null).await;
            self.1.insert(key, entry).await
        })
    }

    fn swap(&self, key: Key, expected: Version, entry: Entry) -> StoreFuture<'_, Written> {
        StoreFuture::new(async move {
            ask(self.0, "write", &Value::Null).await;
            self.1.swap(key, expected, entry).await
        })
    }

    fn get(&self, key: Key) -> StoreFuture<'_, Option<Record>> {
        self.1.get(key)
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Record>> {
        self.1.list(query)
    }

    fn expire(&self, limit: usize) -> StoreFuture<'_, usize> {
        self.1.expire(limit)
    }
}
