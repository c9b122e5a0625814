use serde_json::json;
use tower_harness::{Class, Code, Harness, ToolCall, mcp};

use super::{rig::*, shop::Shop};

#[tokio::test(start_paused = true)]
async fn a_server_s_tools_become_harness_tools() {
    let shop = Shop::new("shop");
    let client = connect(&shop, NEW, User::default()).await;
    let reads = "tools.hang = { effect = 'read', risk = 'auto' }\ntools.answer = { effect = 'read', risk = 'auto' }\n";
    let policy = policy(&format!("{reads}{}", refund_table("auto")));
    let tools = mcp::tools(&client).await.unwrap();
    let harness = Harness::builder(policy).tools(tools).build().await.unwrap();
    let outcome =
        async |name: &str, arguments| harness.answer(ToolCall::new(name, arguments)).await.outcome;

    assert_eq!(outcome("search", json!({})).await.unwrap().value(), "shop");
    for reason in ["broken", "it is broken"] {
        let refunded = outcome("refund", json!({ "order": 7, "reason": reason })).await;
        assert_eq!(refunded.unwrap().value(), &json!({ "number": 1 }));
    }
    let error = json!({ "isError": true, "content": [{ "type": "text", "text": "sold out" }] });
    assert_eq!(
        outcome("answer", json!({ "with": error }))
            .await
            .unwrap_err()
            .message(),
        "sold out"
    );
    let garbage = json!({ "with": { "structuredContent": {} } });
    assert_eq!(
        outcome("answer", garbage).await.unwrap_err().code(),
        Code::InvalidResult
    );
    assert_eq!(
        outcome("hang", json!({})).await.unwrap_err().code(),
        Code::Timeout
    );
    until(async || shop.books().cancellations > 0).await;

    client.cancel().await.unwrap();
    assert_eq!(
        outcome("refund", json!({ "order": 8 }))
            .await
            .unwrap_err()
            .class(),
        Class::Retryable
    );
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_number_in_a_text_result_keeps_its_digits() {
    let shop = Shop::new("shop");
    let client = connect(&shop, NEW, User::default()).await;
    let mut tools = mcp::tools(&client).await.unwrap();
    tools.retain(|tool| tool.definition().name == "answer");
    let read = policy("tools.answer = { effect = 'read', risk = 'auto' }");
    let harness = Harness::builder(read).tools(tools).build().await.unwrap();

    let text = r#"{"ok":true,"ids":[98765432109876543210,0.1,-98765432109876543211]}"#;
    let with = json!({ "content": [{ "type": "text", "text": text }] });
    let result = harness
        .answer(ToolCall::new("answer", json!({ "with": with })))
        .await;
    assert_eq!(
        result.outcome.unwrap().value()["ids"],
        json!(["98765432109876543210", 0.1, "-98765432109876543211"])
    );
}
