//! The harness's entry in `kill.py`: a named workflow and its worker.
//!
//! usage: engine-worker PORT POLICY BANK_URL

use std::env;

use axum::{Json, Router, routing::post};
use examples::loopback;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower::{BoxError, service_fn};
use tower_harness::{
    Failure, Harness, Invocation, OnFailure, Policy, Run, Tool, ToolCall, ToolDefinition,
};

#[derive(Serialize, Deserialize)]
struct Job {
    id: String,
    offer: String,
    orders: Vec<String>,
}

async fn check_out(run: Run, job: Job) -> Result<(), Failure> {
    for order in job.orders {
        let call = ToolCall::new(&job.offer, json!({ "order": order }));
        run.call(call).await.outcome?;
    }
    Ok(())
}

/// A tool that posts its arguments to `url`.
fn tool(name: &str, url: String, properties: Value) -> Tool {
    let client = loopback::reqwest_builder().build().unwrap();
    let service = service_fn(move |call: Invocation| {
        let request = client.post(&url).json(call.arguments());
        async move {
            let response = request.send().await?.error_for_status()?;
            Ok::<Value, Failure>(response.json().await?)
        }
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["order"] });
    Tool::from_service(ToolDefinition::new(name, "", schema), service)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [port, policy, bank] = &arguments[..] else {
        return Err("usage: engine-worker PORT POLICY BANK_URL".into());
    };
    let (charge, find) = (format!("{bank}/charge"), format!("{bank}/find_charge"));
    let order = json!({ "order": { "type": "string" } });
    let keyed = json!({ "order": { "type": "string" }, "key": { "type": "string" } });
    let harness = Harness::builder(Policy::from_file(policy)?)
        .tool(tool("key", charge.clone(), keyed))
        .tool(tool("check", charge.clone(), order.clone()))
        .tool(tool("neither", charge, order.clone()))
        .tool(tool("find_charge", find, order))
        .build()
        .await?;

    let _background = harness.start_background();
    let shop = harness.workflow(OnFailure::Resume).named("shop", check_out);
    let _worker = shop.start_worker()?;
    let run = async move |Json(job): Json<Job>| {
        let outcome = shop.run(job.id.clone(), job).await;
        outcome
            .map(|it| it.report.to_string())
            .map_err(|failure| failure.to_string())
    };
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    Ok(axum::serve(listener, Router::new().route("/run", post(run))).await?)
}
