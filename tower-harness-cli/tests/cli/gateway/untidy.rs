//! What cannot be understood costs only itself, is named in the log, and is answered at once.

use std::fs;

use serde_json::{Value, json};

use super::rig::*;

fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params })
}

fn initialize(gateway: &mut Gateway) {
    let info = json!({ "name": "test", "version": "1" });
    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info });
    gateway.send(&request("initialize", params));
    assert!(gateway.message()["result"].is_object());
    gateway.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
}

fn answer(gateway: &mut Gateway, request: &Value) -> Value {
    gateway.send(request);
    let mut messages = (0..10).map(|_| gateway.message());
    messages.find(|it| it["id"] == request["id"]).unwrap()
}

/// A read to which the shop answers with this line.
fn recite(line: &str) -> Value {
    call("environment", json!({ "lines": line, "fill": 0 }), 60_000)
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_request_with_half_an_emoji_or_null_fields_is_served() {
    let site = Site::new("");
    let line =
        r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"cut HALF"}]}}"#;
    let cut = recite(line).to_string().replace("HALF", r"\ud83d");
    let mut nulls = call("environment", Value::Null, 60_000);
    nulls["params"]["requestState"] = Value::Null;
    let mut stdio = site.start();
    let http = Gateway::start(site.command().args(["--listen", "127.0.0.1:0"]));
    for (request, expected) in [(cut, "cut \u{fffd}"), (nulls.to_string(), "PATH")] {
        stdio.send(&request);
        assert!(stdio.receive().contains(expected), "{request}");
        let response = post_text(&http.address("MCP"), "environment", &request);
        assert!(response.contains(expected), "{response}");
    }
}

#[test]
fn a_request_that_is_too_deep_is_refused_at_once() {
    let site = Site::new("");
    let request = refund("DEEP");
    let deep = request.to_string().replace(r#""DEEP""#, &nested(200));
    let mut stdio = site.start();
    stdio.send(&deep);
    let refusal = stdio.message();
    assert_eq!(refusal["id"], request["id"]);
    assert!(
        refusal["error"]["message"]
            .to_string()
            .contains("127 levels")
    );
    assert!(stdio.log().contains("refused a request"));

    let http = Gateway::start(site.command().args(["--listen", "127.0.0.1:0"]));
    assert!(post_text(&http.address("MCP"), "refund", &deep).starts_with("HTTP/1.1 400"));
    assert!(http.log().contains("400 Bad Request"));
    assert_eq!(site.effects(), 0);
}

#[test]
fn a_child_s_answer_is_mended_or_fails_at_once() {
    let site = Site::new("");
    let mut gateway = site.start();
    let log = r#"{"level":30,"id":ID,"result":"logged"}"#;
    let cut = r#"{"jsonrpc":"2.0","id":ID,"error":null,"result":{"content":[{"type":"text","text":"cut \ud83d"}]}}"#;
    assert!(
        gateway
            .ask(&recite(&format!("{log}\n{cut}")))
            .contains("cut \u{fffd}")
    );
    for rest in [
        format!(r#","result":{{"structuredContent":{}}}"#, nested(200)),
        r#","result":{"structuredContent":{"mean":NaN}}"#.into(),
        r#","error":"no""#.into(),
        String::new(),
    ] {
        let answer = gateway.ask(&recite(&format!(r#"{{"jsonrpc":"2.0","id":ID{rest}}}"#)));
        assert!(answer.contains("INVALID_RESULT"), "{rest}: {answer}");
    }
    let log = gateway.log();
    let named = log
        .lines()
        .filter(|it| it.contains("failed a request") && it.contains("shop"));
    assert_eq!(named.count(), 4, "{log}");
}

#[test]
fn an_odd_tool_or_a_cursor_that_repeats_costs_no_other_tool() {
    let site = Site::new("");
    let properties = json!({
        "order": { "minimum": 0, "exclusiveMinimum": true },
        "reason": { "pattern": r"^[\w-.]+$" },
    });
    let tools = json!([
        { "name": "refund", "inputSchema": { "type": "object", "properties": properties, "required": null } },
        { "name": "environment", "annotations": { "readOnlyHint": "yes" } },
        { "name": "takes_a_list", "inputSchema": { "type": "array" } },
        { "name": "garbled", "inputSchema": "none" },
    ]);
    site.write(
        "page",
        &json!({ "tools": tools, "nextCursor": "again" }).to_string(),
    );
    let mut gateway = site.start();
    initialize(&mut gateway);
    let listed = json!([
        { "name": "refund", "inputSchema": { "type": "object", "properties": properties } },
        { "name": "environment", "inputSchema": { "type": "object" } },
    ]);
    assert_eq!(
        answer(&mut gateway, &request("tools/list", json!({})))["result"]["tools"],
        listed
    );
    assert_eq!(site.read("lists").len(), 2 * 2);

    for (order, expected) in [(0, "must be more than 0"), (7, "refunded")] {
        let params =
            json!({ "name": "refund", "arguments": { "order": order, "reason": "a-b.c" } });
        let answer = answer(&mut gateway, &request("tools/call", params)).to_string();
        assert!(answer.contains(expected), "{answer}");
    }
    assert_eq!(site.effects(), 1);
    let log = gateway.log();
    for named in [
        "#/properties/reason/pattern",
        "annotations",
        "takes_a_list",
        "garbled",
        "repeats itself",
    ] {
        assert!(
            log.lines()
                .any(|it| it.contains("WARN") && it.contains(named)),
            "{named}: {log}"
        );
    }
}

#[test]
fn a_slow_server_holds_up_only_the_calls_to_its_own_tools() {
    let slow = Site::server("slow") + "\ncwd = 'slow'\nprefix = 'slow_'\nstart_timeout = '10m'";
    let site = Site::new(&(slow + "\n[tools.slow_environment]\neffect = 'read'\nrisk = 'auto'"));
    fs::create_dir(site.0.path().join("slow")).unwrap();
    site.write("slow/slow_start", "");
    let mut gateway = site.start();
    initialize(&mut gateway);
    let mut waiting = request("tools/call", json!({ "name": "slow_environment" }));
    waiting["id"] = "waiting".into();
    gateway.send(&waiting);
    let listed = answer(&mut gateway, &request("tools/list", json!({})));
    assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 2);
    assert!(gateway.log().contains("still starting"));

    site.remove("slow/slow_start");
    let mut awaited = vec!["tools/list_changed", "PATH"];
    for _ in 0..4 {
        let message = gateway.message().to_string();
        awaited.retain(|it| !message.contains(it));
        if awaited.is_empty() {
            return;
        }
    }
    panic!("no {awaited:?}");
}
