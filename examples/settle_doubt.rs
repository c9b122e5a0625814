//! Two shipments lose their replies, and you say what became of them.
//!
//! `cargo run --example settle_doubt`, then open the address that it prints.

use std::time::Duration;

use serde_json::json;
use tokio::{net::TcpListener, time::sleep};
use tower::{Layer, service_fn};
use tower_approval::{printable, web::BasicAuth};
use tower_fault_inject::{Fault, FaultLayer, Plan};
use tower_harness::{
    Code, Failure, Harness, Policy, Tool, ToolCall, ToolDefinition,
    policy::{Risk, ToolPolicy},
};

/// Repeats the call, which sends nothing while the first is in doubt.
async fn ship(harness: Harness, order: u64) {
    let call = || ToolCall::new("ship", json!({ "order": order, "to": "Lisbon" }));
    let mut result = harness.answer(call()).await;
    println!("order {order} is in doubt");
    while result
        .outcome
        .as_ref()
        .is_err_and(|failure| failure.code() != Code::ResultUnavailable)
    {
        sleep(Duration::from_millis(500)).await;
        result = harness.answer(call()).await;
    }
    println!(
        "order {order}: {}",
        printable(&result.text().replace('\n', " "))
    );
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let faults = FaultLayer::new(Plan::scripted(vec![Some(Fault::lose_reply()); 2]));
    let carrier = faults.layer(service_fn(async |_| Ok::<_, Failure>(json!("shipped"))));
    let schema = json!({ "type": "object", "properties": { "order": {}, "to": {} } });
    let tool = Tool::from_service(
        ToolDefinition::new("ship", "Ships an order.", schema),
        carrier,
    );
    let policy = Policy::new()
        .store("memory:")
        .tool("ship", ToolPolicy::write(Risk::Auto).identity(["order"]));
    let harness = Harness::builder(policy).tool(tool).build().await?;

    let mut token = [0; 16];
    getrandom::fill(&mut token)?;
    let token = const_hex::encode(token);
    let page = harness.review_page(BasicAuth::new([("on-call", &token)]));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!(
        "Open http://{}/doubts as on-call, with the password {token}",
        listener.local_addr()?
    );

    for order in [1001, 1002] {
        tokio::spawn(ship(harness.clone(), order));
    }
    Ok(axum::serve(listener, page.into_router()).await?)
}
