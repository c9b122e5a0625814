//! Long conversations through the gateway.

use axum::body::Body;
use http::Request;
use rmcp::model::CallToolRequestParams;
use serde_json::json;
use tokio::time::sleep;
use tower::ServiceExt;

use super::{
    rig::*,
    site::{Site, page},
};
use crate::shop::SECOND;

fn get() -> CallToolRequestParams {
    with_meta(call("get", json!({})), "run", "chat")
}

async fn ask(client: &Client, call: CallToolRequestParams) -> String {
    verdict(&client.call_tool(call).await.unwrap()).to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_conversation_goes_on_after_silence_and_may_ask_the_same_in_each_turn() {
    let (site, client) = Site::connected("").await;
    for minutes in [0, 5, 5, 60, 2] {
        sleep(60 * minutes * SECOND).await;
        assert_eq!(ask(&client, get()).await, "ok");
    }
    assert_eq!(site.calls(), 5);
}

#[tokio::test(start_paused = true)]
async fn only_a_new_name_begins_a_named_turn_with_a_run_or_without() {
    for (call, last) in [
        (get(), "RUN_STOPPED"),
        (call("get", json!({})), "LOOP_DETECTED"),
    ] {
        let (_, client) = Site::connected("").await;
        let in_turn = |turn: u32| ask(&client, with_meta(call.clone(), "turn", turn));
        for turn in 1..=4 {
            for expected in ["ok", "ok", "LOOP_DETECTED", last] {
                assert_eq!(in_turn(turn).await, expected);
            }
        }
        assert_eq!(in_turn(3).await, last);
    }
}

#[tokio::test(start_paused = true)]
async fn idle_time_begins_no_turn_for_a_client_that_names_them() {
    let (_, client) = Site::connected("run.max_steps = 1").await;
    for expected in ["ok", "BUDGET_EXCEEDED"] {
        assert_eq!(ask(&client, with_meta(get(), "turn", "a")).await, expected);
        sleep(180 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn refused_calls_do_not_put_off_the_next_turn_and_a_call_in_flight_does() {
    let policy = "run.max_steps = 1\ndefaults.total_timeout = '10m'";
    let (_, client) = Site::connected(policy).await;
    let slow = with_meta(call("get", json!({ "chunks": 20 })), "run", "chat");
    let meanwhile = async {
        sleep(150 * SECOND).await;
        ask(&client, get()).await
    };
    let (slow, meanwhile) = tokio::join!(ask(&client, slow), meanwhile);
    assert_eq!([slow, meanwhile], ["ok", "BUDGET_EXCEEDED"]);
    for expected in ["BUDGET_EXCEEDED", "BUDGET_EXCEEDED", "ok"] {
        sleep(50 * SECOND).await;
        assert_eq!(ask(&client, get()).await, expected);
    }
}

#[tokio::test]
async fn a_header_names_the_turn() {
    const TOKEN: &str = "the-token-of-support";
    let (site, gateway) = Site::guarded("run.max_steps = 1").await;
    let service = gateway.http_with_tokens([("support", TOKEN)]).unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": NEW,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "get", "arguments": {}, "_meta": meta });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    for (turn, calls) in [("a", 1), ("a", 1), ("b", 2)] {
        let request = Request::post("/mcp")
            .header("host", "localhost")
            .header("authorization", format!("Bearer {TOKEN}"))
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", NEW)
            .header("mcp-method", "tools/call")
            .header("mcp-name", "get")
            .header("Tower-Harness-Run", "chat")
            .header("Tower-Harness-Turn", turn);
        let request = request.body(Body::from(body.to_string())).unwrap();
        let response = service.clone().oneshot(request).await.unwrap();
        let answer = axum::body::to_bytes(Body::new(response.into_body()), usize::MAX).await;
        assert_eq!(site.calls(), calls, "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_folder_that_was_listed_twice_shows_its_new_file() {
    for call in [get(), call("get", json!({}))] {
        let (site, client) = Site::connected("").await;
        let listings = ["a.txt", "a.txt", "a.txt b.txt"];
        site.answers(listings.map(page));
        for listing in listings {
            let result = client.call_tool(call.clone()).await.unwrap();
            assert_eq!(text(&result), listing);
        }
    }
}

const REPEATS: &str = "tools.post = { effect = 'write', risk = 'auto', scope = 'call' }";

#[tokio::test(start_paused = true)]
async fn next_page_runs_for_as_long_as_the_page_is_new() {
    let next = call("post", json!({}));
    for next in [with_meta(next.clone(), "run", "chat"), next] {
        let (site, client) = Site::connected(REPEATS).await;
        let pages = ["1", "2", "3", "4", "5", "5", "5"];
        site.answers(pages.map(page));
        for page in pages {
            assert_eq!(text(&client.call_tool(next.clone()).await.unwrap()), page);
        }
        assert_eq!(ask(&client, next).await, "LOOP_DETECTED");
        assert_eq!(site.calls(), pages.len());
    }
}

#[tokio::test(start_paused = true)]
async fn the_tests_run_again_after_each_fix() {
    let (site, client) = Site::connected(REPEATS).await;
    let shell = |command: String| with_meta(call("post", json!({ "id": command })), "run", "chat");
    for fix in 0..5 {
        assert_eq!(ask(&client, shell("test".into())).await, "ok");
        assert_eq!(ask(&client, shell(format!("fix {fix}"))).await, "ok");
    }
    assert_eq!(site.calls(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_servers_progress_keeps_a_write_alive_up_to_its_total() {
    let policy = "tools.post = { effect = 'write', risk = 'auto', identity = 'all' }";
    let (site, client) = Site::connected(policy).await;
    for (chunks, expected) in [(3, "ok"), (4, "TIMEOUT")] {
        let post = call("post", json!({ "chunks": chunks }));
        assert_eq!(ask(&client, post).await, expected);
    }
    assert_eq!(site.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_switched_off_is_neither_listed_nor_called() {
    let (site, client) = Site::connected("tools.post.enabled = false").await;
    assert_eq!(tool_names(&client).await, ["get"]);
    assert_eq!(ask(&client, call("post", json!({}))).await, "UNKNOWN_TOOL");
    assert_eq!(site.calls(), 0);
}
