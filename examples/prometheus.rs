//! Serves the harness's metrics to Prometheus, while a few hundred runs meet a faulty shop.
//!
//! ```sh
//! cargo run --example prometheus [ADDRESS]
//! curl http://127.0.0.1:9464/metrics
//! ```

use std::{env, time::Duration};

use axum::{Router, routing::get};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};
use tower::ServiceBuilder;
use tower_fault_inject::{Fault, FaultLayer, Plan};
use tower_harness::{Failure, Harness, Invocation, Tool, ToolCall, ToolDefinition};

const SECONDS: &[f64] = &[
    0.005, 0.025, 0.1, 0.16, 0.25, 0.4, 0.63, 1.0, 1.6, 2.5, 3.15, 4.0, 5.0, 6.3, 10.0, 16.0, 25.0,
    40.0, 63.0, 120.0,
];
const COUNTS: &[f64] = &[0.0, 1.0, 2.0, 5.0, 10.0, 25.0, 50.0];

const POLICY: &str = r#"
    [store]
    url = "memory:"

    [tools.find_order]
    effect = "read"
    risk = "auto"
    timeout = "200ms"
    stale_for = "1h"

    [tools.issue_refund]
    effect = "write"
    risk = "auto"
    timeout = "200ms"
    identity = ["order"]
"#;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With buckets, a histogram's quantiles can be taken across processes.
    let metrics = PrometheusBuilder::new()
        .set_buckets(COUNTS)?
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), SECONDS)?
        .install_recorder()?;

    let harness = Harness::builder(POLICY.parse()?)
        .tool(faulty("find_order", 1))
        .tool(faulty("issue_refund", 2))
        .build()
        .await?;
    tokio::spawn(traffic(harness.clone()));

    let address = env::args().nth(1).unwrap_or("127.0.0.1:9464".into());
    let listener = TcpListener::bind(address).await?;
    println!("http://{}/metrics", listener.local_addr()?);
    let scrape = async move || {
        harness.update_gauges().await;
        metrics.render()
    };
    let router = Router::new().route("/metrics", get(scrape));
    Ok(axum::serve(listener, router).await?)
}

fn faulty(name: &'static str, seed: u64) -> Tool {
    let plan = Plan::seeded(seed)
        .chance(0.15, Fault::refuse(Failure::retryable("the shop is busy")))
        .chance(0.05, Fault::hang())
        .chance(0.05, Fault::lose_reply());
    let shop = ServiceBuilder::new()
        .layer(FaultLayer::new(plan).named(name))
        .service_fn(async |_: Invocation| Ok::<_, Failure>(json!("ok")));
    let parameters = json!({"type": "object", "properties": {"order": {"type": "integer"}}});
    Tool::from_service(ToolDefinition::new(name, "", parameters), shop).trust_classes()
}

async fn traffic(harness: Harness) -> Result<(), Failure> {
    for order in 0..300 {
        let run = harness.run(format!("ticket-{order}"))?;
        // Every third run repeats its refund, and every fifth is stuck on the look-up.
        let refunds = if order % 3 == 0 { 2 } else { 1 };
        let look_ups = if order % 5 == 0 { 4 } else { 1 };
        for (tool, times) in [("issue_refund", refunds), ("find_order", look_ups)] {
            for _ in 0..times {
                run.call(ToolCall::new(tool, json!({"order": order}))).await;
            }
        }
        run.finish().await;
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
