//! HTTP servers that the official clients get along with, and rmcp alone does not.

use std::sync::Arc;

use axum::{Router, response::IntoResponse, routing::post};
use http::StatusCode;
use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tower_harness::{mcp::Gateway, policy::ServerPolicy};

use super::{rig::*, shop::Shop};

const WRITE: &str =
    "[tools.act]\neffect = 'write'\nrisk = 'auto'\nidentity = 'all'\ntimeout = '1m'\n";
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

/// A server with a handshake. Its tools answer with the text in their argument `says`.
struct Parrot {
    calls: Arc<Mutex<Vec<Value>>>,
    client: Client,
    _task: AbortOnDropHandle<()>,
}

impl Parrot {
    /// With no `probe`, it never answers `server/discover`.
    async fn new(tools: Value, more: &str, media: &'static str, probe: Option<StatusCode>) -> Self {
        let calls = Arc::<Mutex<Vec<Value>>>::default();
        let seen = calls.clone();
        let answer = async move |body: String| {
            let request: Value = serde_json::from_str(&body).unwrap();
            let arguments = &request["params"]["arguments"];
            let result = match request["method"].as_str().unwrap() {
                "server/discover" => match probe {
                    Some(status) => return status.into_response(),
                    None => std::future::pending().await,
                },
                "initialize" => {
                    let info = json!({ "name": "parrot", "version": null });
                    json!({ "protocolVersion": OLD, "capabilities": { "tools": {} }, "serverInfo": info }).to_string()
                }
                "ping" => "{}".into(),
                "tools/list" => json!({ "tools": tools, "nextCursor": null }).to_string(),
                "tools/call" => {
                    seen.lock().push(arguments.clone());
                    let says = arguments["says"].as_str().unwrap_or("{}");
                    says.replace(
                        "FILL",
                        &"x".repeat(if says.contains("FILL") { 17 << 20 } else { 0 }),
                    )
                }
                _ => return StatusCode::ACCEPTED.into_response(),
            };
            let id = &request["id"];
            let message =
                format!(r#"{{"result":{result},"error":null,"jsonrpc":"2.0","id":{id}}}"#);
            let body = if media == JSON {
                message
            } else {
                format!("data: {message}\n\n")
            };
            ([("content-type", media)], body).into_response()
        };
        let (url, _task) = listen(Router::new().route("/mcp", post(answer))).await;
        let mut policy = policy(more);
        policy
            .servers
            .insert("parrot".into(), ServerPolicy::url(url));
        let client = connect(&Gateway::start(policy).await.unwrap(), OLD, User::default()).await;
        Self {
            calls,
            client,
            _task,
        }
    }

    async fn with(tools: Value, more: &str) -> Self {
        Self::new(tools, more, JSON, Some(StatusCode::BAD_REQUEST)).await
    }

    async fn act(&self, arguments: Value) -> CallToolResult {
        self.client.call_tool(call("act", arguments)).await.unwrap()
    }
}

fn act(properties: Value) -> Value {
    let mut schema = json!({ "type": "object", "properties": properties });
    schema["properties"]["says"] = json!({});
    json!({ "name": "act", "inputSchema": schema })
}

#[tokio::test]
async fn a_format_is_checked_only_if_the_policy_says_so() {
    let mut tool = act(json!({ "link": { "type": "string", "format": "uri" } }));
    tool["outputSchema"] =
        json!({ "type": "object", "properties": { "at": { "format": "date-time" } } });
    let says = r#"{"content":[],"structuredContent":{"at":"2026-03-04T05:06:07.123456"}}"#;
    for (more, verdicts, sent) in [
        ("", ["ok", "ok"], 2),
        (
            "check_formats = true",
            ["INVALID_RESULT", "INVALID_ARGUMENTS"],
            1,
        ),
    ] {
        let parrot = Parrot::with(json!([tool]), &format!("{WRITE}{more}")).await;
        for (link, expected) in ["https://example.com/", "https://example.com/Köln"]
            .into_iter()
            .zip(verdicts)
        {
            assert_eq!(
                verdict(&parrot.act(json!({ "says": says, "link": link })).await),
                expected
            );
        }
        assert_eq!(parrot.calls.lock().len(), sent);
    }
}

#[tokio::test]
async fn null_is_understood_where_it_is_allowed_or_coerced() {
    let tool = act(
        json!({ "note": { "type": "string", "nullable": true }, "limit": { "type": "integer" } }),
    );
    let parrot = Parrot::with(json!([tool]), &format!("{WRITE}coerce = true")).await;
    assert_eq!(
        verdict(&parrot.act(json!({ "note": null, "limit": null })).await),
        "ok"
    );
    assert_eq!(
        verdict(&parrot.act(json!({ "note": null })).await),
        "replayed"
    );
    assert_eq!(*parrot.calls.lock(), [json!({ "note": null })]);
}

#[tokio::test]
async fn an_answer_is_mended_or_fails_at_once_in_either_media_type() {
    let nested = |depth| {
        format!(
            r#"{{"structuredContent":{{"a":{}{}}}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    for media in [JSON, EVENTS] {
        let more = format!("{WRITE}breaker_failures = 100");
        let parrot = Parrot::new(
            json!([act(json!({}))]),
            &more,
            media,
            Some(StatusCode::NOT_FOUND),
        )
        .await;
        for (says, expected) in [
            (
                r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#,
                "cut \u{fffd}",
            ),
            (
                r#"{"content":[{"type":"text","text":"\ud83d\ude00\ude00\\ud83d"}]}"#,
                "😀\u{fffd}\\ud83d",
            ),
            (
                r#"{"content":[{"type":"text","text":"a"}],"structuredContent":null}"#,
                "a",
            ),
            (
                r#"{"content":[{"type":"text","text":"b","annotations":{"audience":"all"}}]}"#,
                "b",
            ),
            (
                r#"{"content":[{"type":"text","text":"c"}],"structuredContent":{"n":1e999}}"#,
                "c",
            ),
            (r#"{"content":null,"isError":null}"#, ""),
            (&nested(100), ""),
        ] {
            let result = parrot.act(json!({ "says": says })).await;
            assert_eq!(
                (verdict(&result), &*text(&result)),
                ("ok", expected),
                "{media} {says}"
            );
            assert_eq!(
                verdict(&parrot.act(json!({ "says": says })).await),
                "replayed"
            );
        }
        for (says, cause) in [(&*nested(200), "127 levels"), (r#"{"a":"FILL"}"#, "16 MiB")] {
            let result = parrot.act(json!({ "says": says })).await;
            assert_eq!(verdict(&result), "INVALID_RESULT", "{media}");
            assert!(text(&result).contains(cause), "{}", text(&result));
        }
        assert_eq!(parrot.calls.lock().len(), 9);
    }
}

#[tokio::test]
async fn a_server_that_mishandles_the_probe_gets_a_handshake() {
    for probe in [None, Some(StatusCode::INTERNAL_SERVER_ERROR)] {
        let parrot = Parrot::new(json!([act(json!({}))]), WRITE, JSON, probe).await;
        assert_eq!(verdict(&parrot.act(json!({})).await), "ok");
    }
}

#[tokio::test]
async fn a_status_check_is_read_through_the_wrapper_of_python_s_sdk() {
    let answer = json!({ "applied": true, "result": { "receipt": 7 } });
    for wrapped in [answer.to_string().into(), answer] {
        let says = json!({ "content": [], "structuredContent": { "result": wrapped } }).to_string();
        // The write's own answer lacks the receipt, and so leaves a doubt.
        let (mut write, mut check) = (act(json!({})), act(json!({})));
        write["outputSchema"] = json!({ "type": "object", "required": ["receipt"] });
        check["name"] = "was_refunded".into();
        let more = format!("{WRITE}status_check = 'was_refunded'");
        let parrot = Parrot::with(json!([write, check]), &more).await;
        let result = parrot.act(json!({ "says": says })).await;
        assert_ne!(result.is_error, Some(true), "{}", text(&result));
        assert_eq!(result.structured_content.unwrap()["receipt"], 7);
        assert_eq!(parrot.calls.lock().len(), 2);
    }
}

#[tokio::test]
async fn an_odd_schema_neither_breaks_identity_nor_changes_a_key() {
    let deep = (0..119).fold(json!(1), |inner, _| json!([inner]));
    let odd = [
        json!({ "type": "integer" }),
        json!({ "default": deep }),
        json!({ "$ref": "#/properties/order" }),
        json!({ "$ref": "#/nowhere", "properties": [], "items": 7, "format": 7, "anyOf": {} }),
        json!({ "minimum": 0, "exclusiveMinimum": true, "nullable": true, "required": true }),
        json!(true),
    ];
    let (shop, store) = (Shop::new("shop"), tower_state_store::MemoryStore::new());
    for (at, order) in odd.into_iter().enumerate() {
        shop.books().extra_tools = vec![act(json!({ "order": order }))];
        let builder = tower_harness::Harness::builder(policy(WRITE)).store(store.clone());
        let gateway = Gateway::guard(shop.clone(), builder).await.unwrap();
        let client = connect(&gateway, NEW, User::default()).await;
        let result = client
            .call_tool(call("act", json!({ "order": 7 })))
            .await
            .unwrap();
        assert_eq!(
            verdict(&result),
            if at == 0 { "ok" } else { "replayed" },
            "schema {at}"
        );
    }
    assert_eq!(shop.books().calls.len(), 1);
}

#[tokio::test]
async fn a_server_with_both_versions_is_spoken_to_as_its_clients_would() {
    let mut remote = Remote::new(&Shop::new("shop"), NEW).await;
    remote.policy.protocol = None;
    let gateway = remote.gateway("").await;
    for version in [NEW, OLD] {
        let client = connect(&gateway, version, User::default()).await;
        let found = client
            .call_tool(call("search", json!({ "q": version })))
            .await
            .unwrap();
        assert_eq!(verdict(&found), "ok");
        let network = remote.network.lock();
        assert_eq!(
            network.headers.last().unwrap()["mcp-protocol-version"],
            version
        );
    }
}

#[tokio::test]
async fn an_http_server_is_told_of_a_cancelled_write() {
    for version in [OLD, NEW] {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let gateway = remote
            .gateway(&(refund_table("auto") + "timeout = '5m'"))
            .await;
        let client = connect(&gateway, OLD, User::default()).await;
        shop.books().holds = true;
        tokio::select! {
            _ = client.call_tool(refund("")) => panic!("the shop holds it"),
            () = until(async || shop.books().effects.len() == 1) => {}
        }
        until(async || shop.books().cancellations == 1).await;
        shop.books().holds = false;
        if version == NEW {
            assert_eq!(
                verdict(&client.call_tool(refund("again")).await.unwrap()),
                "IN_PROGRESS"
            );
        }
        assert_eq!(shop.books().effects.len(), 1);
    }
}

#[tokio::test]
async fn the_spellings_of_a_time_with_no_zone_are_alike() {
    for (format, times) in [
        ("time", ["05:06:07", "05:06:07.000", "06:06:07"]),
        (
            "date-time",
            [
                "2026-03-04T05:06:00",
                "2026-03-04 05:06",
                "2026-03-04T05:07:00",
            ],
        ),
    ] {
        let parrot = Parrot::with(json!([act(json!({ "at": { "format": format } }))]), WRITE).await;
        for (at, expected) in times.into_iter().zip(["ok", "CONFLICT", "ok"]) {
            assert_eq!(
                verdict(&parrot.act(json!({ "at": at })).await),
                expected,
                "{at}"
            );
        }
        assert_eq!(parrot.calls.lock().len(), 2);
    }
}
