use rmcp::model::{CallToolResult, ServerNotification};
use serde_json::{Value, from_value, json};

use super::{rig::*, shop::Shop};

const AS_READ: &str = "tools.answer = { effect = 'read', risk = 'auto' }";
const AS_WRITE: &str = "[tools.answer]\neffect = 'write'\nrisk = 'auto'\nidentity = 'all'\n";

fn picture() -> Value {
    json!({ "type": "image", "data": "AAAA", "mimeType": "image/png" })
}

async fn answer(client: &Client, with: &Value) -> CallToolResult {
    client
        .call_tool(call("answer", json!({ "with": with })))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_result_passes_unchanged_and_is_replayed_whole() {
    let link = json!({ "type": "resource_link", "uri": "shop://a", "name": "a" });
    let sent = json!({ "content": [picture(), link], "structuredContent": { "ok": 1 }, "_meta": { "a/b": 2 } });
    let client = connect(&guarded(AS_WRITE).await.1, OLD, User::default()).await;
    let expected: CallToolResult = from_value(sent.clone()).unwrap();
    assert_eq!(answer(&client, &sent).await, expected);
    assert_eq!(answer(&client, &sent).await.content[..2], expected.content);
}

#[tokio::test]
async fn a_reported_error_reaches_the_model_whole_and_is_not_retried() {
    let words = "no such order ".repeat(1000);
    let sent = json!({ "isError": true, "content": [{ "type": "text", "text": words }, picture()], "structuredContent": { "why": 4 } });
    let (shop, gateway) = guarded(AS_READ).await;
    let result = answer(&connect(&gateway, NEW, User::default()).await, &sent).await;
    assert_eq!(verdict(&result), "TOOL_ERROR");
    assert_eq!(text(&result).matches(&words).count(), 1);
    assert_eq!(result.content[1], from_value(picture()).unwrap());
    assert_eq!(result.structured_content, Some(json!({ "why": 4 })));
    assert_eq!(shop.books().calls.len(), 1);
}

#[tokio::test]
async fn an_error_leaves_a_write_in_doubt_unless_it_is_known_to_change_nothing() {
    let reported = json!({ "isError": true, "content": [] });
    let protocol = |code: i32| json!({ "code": code, "message": "no" });
    for (error, harmless, calls) in [
        (reported.clone(), false, 1),
        (reported, true, 2),
        (protocol(-32602), false, 1),
        (protocol(-32602), true, 2),
        (protocol(-32603), true, 1),
        (protocol(-32600), false, 1),
        (protocol(-32601), false, 1),
        (protocol(-32601), true, 2),
        (protocol(-32700), false, 1),
        (protocol(-32020), false, 1),
    ] {
        let (shop, gateway) =
            guarded(&format!("{AS_WRITE}errors_change_nothing = {harmless}")).await;
        let client = connect(&gateway, OLD, User::default()).await;
        for _ in 0..2 {
            assert_eq!(answer(&client, &error).await.is_error, Some(true));
        }
        assert_eq!(shop.books().calls.len(), calls, "{error} {harmless}");
    }
}

#[tokio::test]
async fn a_result_that_breaks_its_output_schema_is_never_passed_on() {
    let client = connect(&guarded(AS_WRITE).await.1, NEW, User::default()).await;
    let page = json!([{ "type": "text", "text": "<html>log in" }]);
    for garbage in [
        json!({ "content": page }),
        json!({ "content": page, "structuredContent": {} }),
    ] {
        let result = answer(&client, &garbage).await;
        assert_eq!(verdict(&result), "INVALID_RESULT");
        assert!(!text(&result).contains("log in"));
        assert_eq!(verdict(&answer(&client, &garbage).await), "IN_PROGRESS");
    }
}

#[tokio::test]
async fn an_unknown_tool_is_a_result_that_the_model_can_read() {
    let client = connect(&guarded("").await.1, OLD, User::default()).await;
    assert_eq!(
        verdict(&client.call_tool(call("teleport", json!({}))).await.unwrap()),
        "UNKNOWN_TOOL"
    );
}

#[tokio::test]
async fn progress_arrives_in_order_before_the_result() {
    for (client, server) in [(OLD, NEW), (NEW, OLD)] {
        let remote = Remote::new(&Shop::new("shop"), server).await;
        let client = connect(&remote.gateway("").await, client, User::default()).await;
        client.call_tool(call("crawl", json!({}))).await.unwrap();
        until(async || client.service().heard.lock().len() >= 20).await;
        let step = |heard: &_| match heard {
            ServerNotification::ProgressNotification(it) => Some(it.params.progress as u8),
            _ => None,
        };
        assert!(
            client
                .service()
                .heard
                .lock()
                .iter()
                .filter_map(step)
                .eq(1..=20)
        );
    }
}

#[tokio::test]
async fn a_deadline_and_a_cancellation_reach_the_server() {
    for version in [OLD, NEW] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let gateway = remote
            .gateway("tools.hang = { effect = 'read', risk = 'auto', timeout = '1h' }")
            .await;
        let client = connect(&gateway, NEW, User::default()).await;

        tokio::select! {
            _ = client.call_tool(call("hang", json!({}))) => panic!("it hangs"),
            () = until(async || shop.books().calls.len() == 1) => {}
        }
        until(async || shop.books().cancellations == 1).await;

        let hurried = with_meta(call("hang", json!({})), "timeout-ms", 500);
        assert_eq!(
            verdict(&client.call_tool(hurried).await.unwrap()),
            "TIMEOUT"
        );
        until(async || shop.books().cancellations == 2).await;
        assert!(
            shop.books().calls[1]["tower-harness/timeout-ms"]
                .as_u64()
                .unwrap()
                <= 500
        );
    }
}
