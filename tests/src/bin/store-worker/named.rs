//! A named workflow that pays a batch of orders once a reviewer has released it.

use std::{future::pending, net::SocketAddr, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Invocation, NamedWorkflow, OnFailure, Policy, Run, Tool, ToolCall,
    ToolDefinition,
};
use workspace_tests::refunds::Refund;

use crate::line;

const POLICY: &str = r#"
    approval.wait = "0s"

    [tools]
    release = { effect = "write", risk = "review", identity = ["order"] }
    pay = { effect = "write", risk = "auto", identity = ["order"], status_check = "status", settle_after = "1s" }
    status = { effect = "read", risk = "auto" }
"#;

pub(crate) async fn begin(
    store: &str,
    shop: SocketAddr,
    batches: usize,
    size: usize,
) -> anyhow::Result<()> {
    let workflow = workflow(store, shop).await?;
    for batch in 0..batches {
        let orders = (batch * size..).take(size).collect();
        drop(workflow.run(format!("batch-{batch}"), orders).await?);
    }
    Ok(())
}

pub(crate) async fn work(store: &str, shop: SocketAddr) -> anyhow::Result<()> {
    let _worker = workflow(store, shop).await?.start_worker()?;
    pending().await
}

async fn pay_batch(run: Run, orders: Vec<usize>) -> Result<(), Failure> {
    let call = |tool, order| run.call(ToolCall::new(tool, json!({ "order": order })));
    call("release", 0).await.outcome?;
    for order in orders {
        call("pay", order).await.outcome?;
        // The batch lasts long enough for a kill to meet it, and its replay takes no time.
        let pause = async {
            sleep(Duration::from_millis(150)).await;
            Ok(())
        };
        run.checkpoint("pause", pause).await?;
    }
    Ok(())
}

async fn workflow(store: &str, shop: SocketAddr) -> anyhow::Result<NamedWorkflow<Vec<usize>, ()>> {
    let serve = service_fn(move |call: Invocation| async move {
        let order = call.arguments()["order"].as_u64().unwrap_or_default() as usize;
        Ok::<Value, Failure>(match call.name() {
            "pay" => line::pay(shop, Refund::of(order)).await?.into(),
            "status" => {
                let answer = line::ask(shop, &format!("status {order}")).await;
                let answer = answer.map_err(Failure::from_error)?;
                json!({ "applied": answer != "unpaid", "result": answer })
            }
            _ => Value::Null,
        })
    });
    let tools = ["release", "pay", "status"].map(|name| {
        let schema = json!({ "properties": { "order": { "type": "integer" } } });
        Tool::from_service(ToolDefinition::new(name, "", schema), serve).trust_classes()
    });
    // A payment that a kill cuts off before it arrives is sent again only after this.
    let builder = Harness::builder(POLICY.parse::<Policy>()?.store(store))
        .ledger(|ledger| ledger.lease(Duration::from_secs(6)));
    let harness = builder.tools(tools).build().await?;
    Ok(harness
        .workflow(OnFailure::Resume)
        .named("batch", pay_batch))
}
