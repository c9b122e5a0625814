use std::{future::pending, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Policy, Tool, ToolCall, ToolDefinition,
    policy::{Risk, ToolPolicy},
};

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_duplicate_comes_out_of_a_gated_calls_time() {
    let schema = json!({ "type": "object", "properties": { "order": {}, "key": {} } });
    let hang = service_fn(|_| pending::<Result<Value, Failure>>());
    let rules = ToolPolicy::write(Risk::Review)
        .identity(["order"])
        .key_argument("key")
        .breaker_failures(100);
    let harness = Harness::builder(Policy::new().store("memory:").tool("refund", rules))
        .tool(Tool::from_service(
            ToolDefinition::new("refund", "", schema),
            hang,
        ))
        .approvals(|approvals| approvals.grant_all("test"))
        .build()
        .await
        .unwrap();
    let refund = || harness.answer(ToolCall::new("refund", json!({ "order": 7 })).in_run("run"));

    tokio::spawn(timeout(Duration::from_secs(25), refund()));
    sleep(Duration::from_secs(1)).await;
    let began = Instant::now();
    assert!(refund().await.is_error());
    let seconds = began.elapsed().as_secs();
    assert!((50..=60).contains(&seconds), "{seconds} s");
}
