use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tower_harness::{
    BuildError, Harness, Policy, Tool, ToolError,
    policy::{Risk, ToolPolicy},
};

#[derive(Deserialize, JsonSchema)]
struct Find {
    order: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u64,
    cents: u32,
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    order: u64,
    text: String,
}

pub(crate) async fn harness(policy: Policy) -> Result<Harness, BuildError> {
    let find = async |Find { order }| match order {
        7 => Ok(json!({"item": "teapot", "cents": 2500, "status": "delivered"})),
        _ => Err(ToolError::rejected("there is no such order")),
    };
    let refund = async |refund: Refund| {
        let (order, cents, reason) = (refund.order, refund.cents, refund.reason);
        // A schema cannot know what was paid, and a model will invent an amount.
        if order != 7 || cents > 2500 {
            return Err(ToolError::rejected(
                "that is more than was paid; look the order up",
            ));
        }
        println!("[shop] refunded {cents} cents on order {order}: {reason:?}");
        Ok("refunded")
    };
    let note = async |Note { order, text }| {
        println!("[shop] noted on order {order}: {text:?}");
        Ok("noted")
    };
    let once_an_order = ToolPolicy::write(Risk::Review).identity(["order"]);
    let policy = policy
        // This shop forgets too. A real one needs "sqlite:harness.db" or PostgreSQL.
        .store("memory:")
        .tool("find_order", ToolPolicy::read())
        .tool("issue_refund", once_an_order.free_text(["reason"]))
        .tool("add_note", ToolPolicy::write(Risk::Auto).identity_all());
    Harness::builder(policy)
        .tool(Tool::new("find_order", "Looks up an order.", find))
        .tool(Tool::new("issue_refund", "Refunds an order.", refund))
        .tool(Tool::new("add_note", "Adds a note to an order.", note))
        // No real money moves here. The `review_page` example lets a person decide.
        .approvals(|approvals| approvals.grant_all("the example"))
        .build()
        .await
}
