//! What one caller can hold of the gateway over HTTP, and that the others are served meanwhile.

use std::{convert::Infallible, time::Duration};

use axum::body::{Body, Bytes, to_bytes};
use futures_util::{StreamExt, stream};
use http::{Method, Request, Response, request::Builder};
use serde_json::{Value, json};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};
use tower::ServiceExt;
use tower_harness::mcp::HttpGateway;

use super::{
    rig::*,
    shop::{Shop, tool},
};

#[derive(Clone)]
struct Visitor {
    service: HttpGateway,
    token: &'static str,
    session: Option<String>,
}

/// The shop, and two callers. `answer_too` returns its argument `with`.
async fn callers(more: &str) -> (Shop, Visitor, Visitor) {
    let shop = Shop::new("shop");
    shop.books().extra_tools.push(tool("answer_too", &["with"]));
    let tools = "tools.hang = { effect = 'read', risk = 'auto', polled = true, timeout = '10m' }
        tools.answer = { effect = 'read', risk = 'auto' }
        tools.answer_too = { effect = 'read', risk = 'auto', polled = true }";
    let policy = policy(&format!("{tools}\n{more}"));
    let gateway = tower_harness::mcp::Gateway::guard(shop.clone(), policy);
    let tokens = ["the-token-of-the-greedy", "the-token-of-the-modest"];
    let service = gateway.await.unwrap();
    let service = service.http_with_tokens(tokens.map(|it| (&it[17..], it)));
    let service = service.unwrap();
    let [greedy, modest] = tokens.map(|token| Visitor {
        service: service.clone(),
        token,
        session: None,
    });
    (shop, greedy, modest)
}

impl Visitor {
    fn request(&self, method: Method) -> Builder {
        let request = (Request::builder().method(method).uri("/mcp"))
            .header("host", "gateway.example")
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream");
        match &self.session {
            Some(id) => request.header("mcp-session-id", id),
            None => request,
        }
    }

    async fn send(&self, request: Builder, body: impl Into<Body>) -> Response<Body> {
        let request = request.body(body.into()).unwrap();
        let Ok(response) = self.service.clone().oneshot(request).await;
        response.map(Body::new)
    }

    async fn post(&self, mut message: Value) -> Response<Body> {
        message["jsonrpc"] = "2.0".into();
        (self.send(self.request(Method::POST), message.to_string())).await
    }

    async fn in_session(&self) -> Self {
        self.in_session_named("a").await
    }

    async fn in_session_named(&self, name: &str) -> Self {
        let client = json!({ "name": name, "version": "1" });
        let params = json!({ "protocolVersion": OLD, "capabilities": {}, "clientInfo": client });
        let opened = self.post(json!({ "id": 0, "method": "initialize", "params": params }));
        let opened = opened.await;
        Self {
            session: Some(opened.headers()["mcp-session-id"].to_str().unwrap().into()),
            ..self.clone()
        }
    }

    async fn call(&self, id: u32, tool: &str, arguments: Value) -> Response<Body> {
        let params = json!({ "name": tool, "arguments": arguments });
        (self.post(json!({ "id": id, "method": "tools/call", "params": params }))).await
    }

    async fn is_served(&self) -> bool {
        let ping = self.post(json!({ "id": "ping", "method": "ping" })).await;
        whole(ping).await.contains(r#""result""#)
    }

    async fn resume(&self, after: &str) -> Response<Body> {
        let request = self.request(Method::GET).header("last-event-id", after);
        self.send(request, ()).await
    }
}

async fn whole(response: Response<Body>) -> String {
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    String::from_utf8(body.into()).unwrap()
}

/// Reads the first event, and drops the stream.
async fn first_event_id(response: Response<Body>) -> String {
    let event = response.into_body().into_data_stream().next().await;
    let event = String::from_utf8(event.unwrap().unwrap().into()).unwrap();
    let id = event.lines().find_map(|line| line.strip_prefix("id:"));
    id.unwrap().trim().to_owned()
}

async fn tasks() -> usize {
    sleep(Duration::from_secs(10)).await;
    Handle::current().metrics().num_alive_tasks()
}

#[tokio::test(start_paused = true)]
async fn abandoned_sessions_make_room_for_their_own_caller_s_and_end_nobody_else_s() {
    let (_, greedy, modest) = callers("gateway.max_sessions = 50").await;
    let (other, listening) = (modest.in_session().await, greedy.in_session().await);
    let _stream = listening.send(listening.request(Method::GET), ()).await;
    let first = greedy.in_session().await;
    let mut counts = Vec::new();
    for sessions in [100, 19_900] {
        for _ in 0..sessions {
            greedy.in_session().await;
        }
        counts.push(tasks().await);
    }
    assert_eq!(counts[0], counts[1]);
    assert_eq!(first.call(1, "search", json!({})).await.status(), 404);
    for visitor in [other, listening, greedy.in_session().await] {
        assert!(visitor.is_served().await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_heavy_handshake_counts_for_many_sessions_and_an_idle_session_ends() {
    let (_, greedy, _) = callers("").await;
    let (name, first) = ("x".repeat(3 << 20), greedy.in_session().await);
    for _ in 0..6 {
        sleep(Duration::from_secs(1)).await;
        greedy.in_session_named(&name).await;
    }
    assert!(!first.is_served().await);

    let last = greedy.in_session().await;
    for (hours, is_served) in [(3, true), (3, true), (5, false)] {
        sleep(Duration::from_hours(hours)).await;
        assert_eq!(last.is_served().await, is_served);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_session_keeps_only_its_latest_answers() {
    let session = callers("").await.1.in_session().await;
    let (mut events, mut counts) = (Vec::new(), Vec::new());
    for calls in [0..100, 100..9_000] {
        for id in calls {
            let response = session.call(id, "search", json!({ "q": id })).await;
            events.push(first_event_id(response).await);
        }
        counts.push(tasks().await);
    }
    assert_eq!(counts[0], counts[1]);
    assert_eq!(whole(session.resume(&events[0]).await).await, "");
    let last = whole(session.resume(&events[8_999]).await).await;
    assert!(last.contains(r#""id":8999,"result""#), "{last}");
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_is_taken_up_again_but_only_by_its_session() {
    let (shop, greedy, _) = callers(&refund_table("auto")).await;
    let (own, other) = (greedy.in_session().await, greedy.in_session().await);
    shop.books().holds = true;
    let event = first_event_id(own.call(1, "refund", json!({ "order": 7 })).await).await;
    let twin = whole(own.call(1, "refund", json!({ "order": 8 })).await).await;
    assert!(twin.contains("this id is in progress"), "{twin}");

    let resumed = own.resume(&event).await;
    shop.books().holds = false;
    assert!(whole(resumed).await.contains("refund 1"));
    assert!(whole(own.resume(&event).await).await.contains("refund 1"));
    assert_eq!(whole(other.resume(&event).await).await, "");
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_caller_at_its_limit_of_requests_can_cancel_one_and_holds_up_no_other() {
    let (_, greedy, modest) = callers("gateway.max_requests = 3").await;
    let (greedy, modest) = (greedy.in_session().await, modest.in_session().await);
    // A read goes on without its socket, and so still counts.
    for id in 0..3 {
        assert_eq!(greedy.call(id, "hang", json!({})).await.status(), 200);
    }
    let refused = greedy.call(3, "hang", json!({})).await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "1");
    assert!(whole(refused).await.contains(r#""id":3,"error""#));
    assert!(modest.is_served().await);

    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 0 } });
    assert_eq!(greedy.post(cancel).await.status(), 202);
    sleep(Duration::from_secs(1)).await;
    assert!(greedy.is_served().await);
}

#[tokio::test(start_paused = true)]
async fn a_caller_s_heavy_requests_share_one_allowance() {
    let (_, greedy, modest) = callers("").await;
    let (greedy, modest) = (greedy.in_session().await, modest.in_session().await);
    let heavy = json!({ "q": vec![json!({ "a": 0 }); 30_000] });
    for (id, visitor, status) in [(1, &greedy, 200), (2, &greedy, 429), (3, &modest, 200)] {
        let response = visitor.call(id, "hang", heavy.clone()).await;
        assert_eq!(response.status(), status);
    }
    assert!(greedy.is_served().await);
}

#[tokio::test(start_paused = true)]
async fn values_are_counted_however_they_are_written() {
    let session = callers("").await.1.in_session().await;
    let dense = Value::from(vec![json!({ "a": 0 }); 50_000]).to_string();
    let quoted = Value::from(&*dense).to_string();
    for (value, status) in [
        (dense, 413),
        (
            format!(r#"{{"$serde_json::private::RawValue":{quoted}}}"#),
            413,
        ),
        (
            format!(r#"{{"\u0024serde_json::private::RawValue" : {quoted}}}"#),
            413,
        ),
        (quoted, 200),
        (format!("{:?}", "x".repeat(6 << 20)), 413),
    ] {
        let params = format!(r#"{{"name":"search","arguments":{{"q":{value}}}}}"#);
        let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let response = session.send(session.request(Method::POST), call).await;
        assert_eq!(response.status(), status, "{}", &value[..40]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_reads_no_answers_is_kept_only_so_many() {
    let (_, greedy, modest) = callers("arguments.max_bytes = 99000000").await;
    let (greedy, modest) = (greedy.in_session().await, modest.in_session().await);
    let large = json!({ "with": { "content": [{ "type": "text", "text": "x".repeat(7 << 20) }] } });
    let (mut unread, mut read) = (Vec::new(), Vec::new());
    for id in 0..11 {
        // Like a server whose socket is full, it has taken the first event and a part of the next.
        let response = greedy.call(id, "answer_too", large.clone()).await;
        let mut body = response.into_body().into_data_stream();
        body.next().await;
        unread.extend(body.next().await.map(|_| body));
    }
    assert_eq!(unread.len(), 9);
    read.push(whole(modest.call(1, "answer_too", large.clone()).await).await);
    drop(unread);
    read.push(whole(greedy.call(20, "answer_too", large).await).await);
    assert!(read.iter().all(|answer| answer.len() > 7 << 20));
}

#[tokio::test(start_paused = true)]
async fn subscriptions_are_limited_for_a_caller_across_its_sessions() {
    let (_, greedy, modest) = callers("").await;
    let params = json!({ "uri": format!("shop://{}", "x".repeat(3 << 20)) });
    let subscribe = json!({ "id": 1, "method": "resources/subscribe", "params": params });
    for (visitor, outcome) in [
        (&greedy, "result"),
        (&greedy, "too many"),
        (&modest, "result"),
    ] {
        let answer = whole(visitor.in_session().await.post(subscribe.clone()).await).await;
        assert!(answer.contains(outcome), "{answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_has_thirty_seconds_however_it_trickles() {
    let (_, greedy, _) = callers("").await;
    let trickle = stream::iter(0..100).then(|_| async {
        sleep(Duration::from_secs(7)).await;
        Ok::<_, Infallible>(Bytes::from(" "))
    });
    let (start, request) = (Instant::now(), greedy.request(Method::POST));
    let response = greedy.send(request, Body::from_stream(trickle)).await;
    assert_eq!(response.status(), 408);
    assert_eq!(start.elapsed(), Duration::from_secs(30));
}

#[tokio::test]
async fn packed_content_is_checked_against_its_schema_and_reaches_any_transport_whole() {
    let shop = Shop::new("shop");
    let remote = Remote::new(&shop, NEW).await;
    let gateway = remote.gateway("tools.answer = { effect = 'read', risk = 'auto' }");
    let client = connect(&gateway.await, NEW, User::default()).await;
    let rows = vec![json!({ "a": "\"\n" }); 3_000];
    for (key, expected) in [("ok", "ok"), ("other", "INVALID_RESULT")] {
        let content = json!({ key: rows });
        let with = json!({ "with": { "content": [], "structuredContent": content } });
        let result = client.call_tool(call("answer", with)).await.unwrap();
        assert_eq!(verdict(&result), expected);
        assert!(expected != "ok" || result.structured_content == Some(content));
    }
}

#[tokio::test]
async fn only_an_allowed_origin_gets_its_preflight_answered_and_may_read_the_session() {
    let (_, visitor, _) = callers("gateway.allowed_origins = ['https://app.example']").await;
    for (origin, is_allowed) in [
        ("https://app.example", true),
        ("https://app.example:8443", false),
        ("https://app.example.evil", false),
        ("http://app.example", false),
        ("null", false),
    ] {
        let preflight = Request::options("/mcp")
            .header("origin", origin)
            .header("access-control-request-method", "DELETE")
            .header(
                "access-control-request-headers",
                "authorization,mcp-param-id",
            );
        let answer = visitor.send(preflight, ()).await;
        let header = |name| Some(answer.headers().get(name)?.to_str().unwrap());
        assert!(answer.status().is_success());
        let allowed = header("access-control-allow-origin");
        assert_eq!(allowed, is_allowed.then_some(origin));
        assert!(
            header("access-control-allow-methods")
                .unwrap()
                .contains("DELETE")
        );
        let headers = header("access-control-allow-headers");
        assert_eq!(headers, Some("authorization,mcp-param-id"));
    }

    // A page must be able to read a refusal too.
    let anonymous = Request::post("/mcp").header("origin", "https://app.example");
    let refusal = visitor.send(anonymous, ()).await;
    assert_eq!(refusal.status(), 401);
    let headers = refusal.headers();
    assert_eq!(
        headers["access-control-allow-origin"],
        "https://app.example"
    );
    let exposed = headers["access-control-expose-headers"].to_str().unwrap();
    assert!(exposed.contains("mcp-session-id") && exposed.contains("www-authenticate"));
}

#[tokio::test(start_paused = true)]
async fn a_run_of_endless_turns_keeps_only_its_latest_calls() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    let client = connect(&gateway, NEW, User::default()).await;
    for turn in 0..200 {
        let refund = with_meta(call("refund", json!({ "order": turn })), "run", "chat");
        let result = client.call_tool(with_meta(refund, "turn", turn)).await;
        assert_eq!(verdict(&result.unwrap()), "ok");
    }
    assert_eq!(shop.books().effects.len(), 200);
    let report = gateway.harness().run("chat").unwrap().finish().await;
    assert_eq!(report.done.len(), 65);
}
