//! A client that checks structured content against the listed schema, and shows its model no more.

use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use tower_harness::mcp::Gateway;

use super::{
    rig::*,
    shop::{Shop, tool},
};

const NOTICE: &str = "HARNESS_NOTICE";
const WRITE: &str = "tools.answer_too = { effect = 'write', risk = 'auto', identity = 'all' }";

/// A gateway whose tool `answer_too` has this `outputSchema`.
async fn serving(schema: &Value, more: &str) -> (Shop, Gateway, Client) {
    let (shop, mut tool) = (Shop::new("shop"), tool("answer_too", &["with"]));
    tool["outputSchema"] = schema.clone();
    shop.books().extra_tools.push(tool);
    let gateway = Gateway::guard(shop.clone(), policy(more)).await.unwrap();
    let client = connect(&gateway, NEW, User::default()).await;
    (shop, gateway, client)
}

async fn listed_schema(client: &Client) -> Option<Value> {
    let mut tools = client.list_all_tools().await.unwrap().into_iter();
    let tool = tools.find(|it| it.name == "answer_too").unwrap();
    tool.output_schema.map(|it| Value::Object((*it).clone()))
}

async fn answer(client: &Client, with: Value) -> CallToolResult {
    let call = call("answer_too", json!({ "with": with }));
    client.call_tool(call).await.unwrap()
}

async fn shown(client: &Client, value: &Value) -> Value {
    let result = answer(client, json!({ "content": [], "structuredContent": value })).await;
    assert_ne!(result.is_error, Some(true), "{}", text(&result));
    let shown = result.structured_content.unwrap();
    if let Some(schema) = listed_schema(client).await {
        assert!(jsonschema::is_valid(&schema, &shown), "{schema} {shown}");
    }
    shown
}

fn closed() -> Value {
    let properties = json!({ "n": { "type": "integer" } });
    json!({ "type": "object", "properties": properties, "required": ["n"], "additionalProperties": false })
}

#[tokio::test]
async fn a_label_fits_whatever_schema_the_tool_has() {
    let other = json!({ "required": ["m"], "additionalProperties": false });
    let open = json!({ "properties": { "n": { "type": "integer" } } });
    for (schema, stays_listed) in [
        (json!({ "type": "object" }), true),
        (closed(), true),
        (
            json!({ "type": "object", "additionalProperties": { "type": "integer" } }),
            true,
        ),
        (
            json!({ "type": "object", "$ref": "#/$defs/a", "$defs": { "a": closed() } }),
            true,
        ),
        (
            json!({ "type": "object", "oneOf": [closed(), other] }),
            true,
        ),
        (
            json!({ "type": "object", "allOf": [open], "unevaluatedProperties": false }),
            true,
        ),
        (
            json!({ "type": "object", "if": closed(), "else": false }),
            true,
        ),
        (json!({ "type": "object", "maxProperties": 1 }), false),
        (
            json!({ "type": "object", "propertyNames": { "maxLength": 1 } }),
            false,
        ),
    ] {
        let (shop, _, client) = serving(&schema, WRITE).await;
        let value = json!({ "n": 1 });
        assert_eq!(shown(&client, &value).await, value);
        let replay = shown(&client, &value).await;
        assert!(replay[NOTICE].as_str().unwrap().starts_with("REPLAYED"));
        assert_eq!((&replay["n"], shop.books().calls.len()), (&json!(1), 1));

        let listed = listed_schema(&client).await;
        assert_eq!(listed.is_some(), stays_listed, "{schema}");
        let wrong = json!({ "n": "one", "o": 2 });
        let judge = |schema| jsonschema::is_valid(schema, &wrong);
        assert!(listed.iter().all(|it| judge(it) == judge(&schema)));
    }
}

#[tokio::test]
async fn a_result_that_is_no_object_is_wrapped_with_its_label() {
    let (_, _, client) = serving(&json!({ "type": "array" }), WRITE).await;
    assert_eq!(shown(&client, &json!([1])).await, json!([1]));
    let replay = shown(&client, &json!([1])).await;
    assert!(replay[NOTICE].is_string() && replay["result"] == json!([1]));
}

#[tokio::test]
async fn a_tool_that_gets_no_labels_keeps_its_schema() {
    let read = "tools.answer_too = { effect = 'read', risk = 'auto' }";
    let (_, _, client) = serving(&closed(), read).await;
    assert_eq!(listed_schema(&client).await, Some(closed()));
}

#[tokio::test]
async fn a_write_s_structured_error_tells_of_its_doubt() {
    let (_, _, client) = serving(&closed(), WRITE).await;
    let error = json!({ "isError": true, "content": [], "structuredContent": { "n": 4 } });
    let shown = answer(&client, error).await.structured_content.unwrap();
    assert!(shown[NOTICE].as_str().unwrap().contains("taken effect"));
    assert!(jsonschema::is_valid(
        &listed_schema(&client).await.unwrap(),
        &shown
    ));
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_in_the_structured_content_with_any_other_label() {
    let (shop, gateway) = guarded(&refund_table("review")).await;
    let client = connect(&gateway, OLD, User::default()).await;
    client.call_tool(refund("")).await.unwrap();
    let approvals = gateway.harness().approvals();
    let request = approvals.pending().await.unwrap().remove(0);
    let edit = json!({ "order": 7, "cents": 40 });
    approvals.edit(&request, "reviewer", edit).await.unwrap();

    for is_replay in [false, true] {
        let result = client.call_tool(refund("")).await.unwrap();
        let notice = result.structured_content.unwrap()[NOTICE].to_string();
        assert!(
            notice.contains("EDITED") && notice.contains(":40"),
            "{notice}"
        );
        assert_eq!(notice.contains("REPLAYED"), is_replay);
    }
    assert_eq!(shop.books().effects.len(), 1);
}
