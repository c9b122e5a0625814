//! A rig agent whose refund tool is under a harness. Its model is scripted, so it needs no key.
//!
//! ```sh
//! cargo run --example rig_refund --features rig
//! ```

use std::convert::Infallible;

use rig_core::{
    completion::{FinishReason, Usage},
    test_utils::{MockCompletionModel, MockTurn},
    tool::PortableTool,
};
use schemars::{JsonSchema, schema_for};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_harness::{
    Harness, Policy,
    policy::{Risk, ToolPolicy},
    rig,
};

const TASK: &str = "Order 7 arrived broken. Please refund it.";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("rig alone:");
    let agent = rig_agent::AgentBuilder::new(model())
        .tool(IssueRefund)
        .build();
    println!("{}\n", agent.prompt(TASK).max_turns(9).await?.output());

    println!("With a harness:");
    // The glue begins. A real shop needs a store that lasts, such as "sqlite:harness.db".
    let once_an_order = ToolPolicy::write(Risk::Auto).identity(["order"]);
    let policy = Policy::new()
        .store("memory:")
        .tool("issue_refund", once_an_order.free_text(["reason"]));
    let tool = rig::tool(IssueRefund);
    let harness = Harness::builder(policy).tool(tool).build().await?;
    let run = harness.run("ticket-1")?;
    let agent = rig::Model::new(model()).agent(&run)?.build();
    // The glue ends.
    println!("{}", agent.prompt(TASK).await?.output());
    println!("{}", run.finish().await);
    Ok(())
}

/// An ordinary rig tool, which knows nothing of the harness.
struct IssueRefund;

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u64,
    cents: u32,
    reason: String,
}

impl PortableTool for IssueRefund {
    const NAME: &'static str = "issue_refund";
    type Args = Refund;
    type Output = &'static str;
    type Error = Infallible;

    fn description(&self) -> String {
        "Refunds an order.".to_owned()
    }

    fn parameters(&self) -> Value {
        schema_for!(Refund).to_value()
    }

    async fn call(&self, refund: Refund) -> Result<Self::Output, Infallible> {
        let (order, cents, reason) = (refund.order, refund.cents, refund.reason);
        println!("[shop] refunded {cents} cents on order {order}: {reason:?}");
        Ok("refunded")
    }
}

/// Its first reply is cut off by the token limit. It then asks for the refund twice, in other words.
fn model() -> MockCompletionModel {
    let refund = |id, cents, reason| {
        let arguments = json!({"order": 7, "reason": reason, "cents": cents});
        MockTurn::tool_call(id, "issue_refund", arguments)
    };
    let turns = [
        refund("call_1", 25, "broken").with_finish_reason(FinishReason::Length),
        refund("call_2", 2500, "broken"),
        refund("call_3", 2500, "damaged in transit"),
        MockTurn::text("Your order is refunded."),
    ];
    let usage = Usage::new().input_tokens(200).output_tokens(50);
    MockCompletionModel::from_turns(turns.map(|turn| turn.with_usage(usage)))
}
