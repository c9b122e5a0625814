use axum::{Router, body::Body};
use http::{Request, Response, StatusCode};
use rmcp::{
    service::ClientServiceExt,
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_harness::mcp::{Gateway, HttpGateway};

use super::{
    rig::*,
    shop::{Shop, tool},
};

const SUPPORT: &str = "the-token-of-support";
const BILLING: &str = "the-token-of-billing";

fn served(gateway: &Gateway) -> HttpGateway {
    gateway
        .http_with_tokens([("support", SUPPORT), ("billing", BILLING)])
        .unwrap()
}

async fn client(url: &str, token: &str, headers: &[(&'static str, &str)]) -> Client {
    client_of(User::default(), NEW, url, token, headers).await
}

async fn client_of(
    mut user: User,
    version: &str,
    url: &str,
    token: &str,
    headers: &[(&'static str, &str)],
) -> Client {
    let header =
        |&(name, value): &(&'static str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .auth_header(token)
        .custom_headers(headers.iter().map(header).collect());
    #[allow(deprecated, reason = "it has no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let transport = StreamableHttpClientTransport::with_client(http, config);
    user.version = serde_json::from_value(version.into()).unwrap();
    user.serve_with_lifecycle(transport, lifecycle(version))
        .await
        .unwrap()
}

async fn post(service: &HttpGateway, headers: &[(&str, &str)], body: Value) -> Response<()> {
    let mut request = Request::post("/mcp")
        .header("host", "gateway.example")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream");
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    let request = request.body(Body::from(body.to_string())).unwrap();
    service.clone().oneshot(request).await.unwrap().map(drop)
}

fn initialize() -> Value {
    let params = json!({ "protocolVersion": OLD, "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params })
}

#[tokio::test]
async fn a_request_needs_a_token_and_an_allowed_origin() {
    let service = served(
        &guarded("gateway.allowed_origins = ['https://app.example']")
            .await
            .1,
    );
    let bearer = ("authorization", &*format!("bearer {SUPPORT}"));
    for (headers, status) in [
        (vec![], 401),
        (vec![("authorization", "Bearer the-token-of-nobody")], 401),
        (vec![("authorization", SUPPORT)], 401),
        (vec![bearer], 200),
        (vec![bearer, ("origin", "https://app.example")], 200),
        (vec![bearer, ("origin", "https://app.example:8443")], 403),
        (vec![bearer, ("origin", "https://other.example")], 403),
        (vec![bearer, ("origin", "null")], 403),
    ] {
        assert_eq!(
            post(&service, &headers, initialize()).await.status(),
            status,
            "{headers:?}"
        );
    }
}

#[tokio::test]
async fn a_short_or_shared_token_is_refused_without_being_shown() {
    let (_, gateway) = guarded("").await;
    for tokens in [
        vec![("a", "hunter2")],
        vec![("a", SUPPORT), ("b", SUPPORT)],
        vec![],
    ] {
        let error = gateway.http_with_tokens(tokens).unwrap_err().to_string();
        assert!(
            !error.contains("hunter2") && !error.contains(SUPPORT),
            "{error}"
        );
    }
}

#[tokio::test]
async fn one_caller_cannot_enter_another_s_session() {
    let service = served(&guarded("").await.1);
    let (own, other) = (format!("Bearer {SUPPORT}"), format!("Bearer {BILLING}"));
    let opened = post(&service, &[("authorization", &own)], initialize()).await;
    let session = opened.headers()["mcp-session-id"].to_str().unwrap();
    for (token, status) in [(other, StatusCode::NOT_FOUND), (own, StatusCode::OK)] {
        let ping = json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" });
        let headers = [("authorization", &*token), ("mcp-session-id", session)];
        assert_eq!(post(&service, &headers, ping).await.status(), status);
    }
}

#[tokio::test]
async fn the_token_names_the_caller_the_header_the_run_and_neither_goes_upstream() {
    let shop = Shop::new("shop");
    let remote = Remote::new(&shop, NEW).await;
    let gateway = remote.gateway(&refund_table("auto")).await;
    let (url, _server) = listen(Router::new().route_service("/mcp", served(&gateway))).await;
    for (token, run, expected) in [
        (SUPPORT, "a", "ok"),
        (BILLING, "a", "ok"),
        (SUPPORT, "b", "ok"),
        (SUPPORT, "a", "replayed"),
    ] {
        let client = client(
            &url,
            token,
            &[("tower-harness-run", run), ("cookie", token)],
        )
        .await;
        assert_eq!(
            verdict(&client.call_tool(refund("")).await.unwrap()),
            expected
        );
    }
    let seen = format!(
        "{:?} {:?}",
        remote.network.lock().headers,
        shop.books().calls
    );
    assert!(!seen.contains("the-token-of"), "{seen}");
}

#[tokio::test]
async fn a_dropped_connection_lets_the_write_finish_for_the_client_s_next_try() {
    let (shop, gateway) = guarded(&refund_table("auto")).await;
    let (url, _server) = listen(Router::new().route_service("/mcp", served(&gateway))).await;
    let client = client(&url, SUPPORT, &[]).await;
    shop.books().holds = true;
    tokio::select! {
        _ = client.call_tool(refund("")) => panic!("the shop holds it"),
        () = until(async || shop.books().effects.len() == 1) => {}
    }
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    shop.books().holds = false;
    assert_eq!(
        verdict(&client.call_tool(refund("again")).await.unwrap()),
        "replayed"
    );
    assert_eq!(shop.books().effects.len(), 1);
}

#[tokio::test]
async fn a_wrapped_server_sees_the_http_request() {
    let (_, gateway) = guarded("").await;
    let (url, _server) = listen(Router::new().route_service("/mcp", served(&gateway))).await;
    let client = client(&url, SUPPORT, &[("x-note", "from the header")]).await;
    assert_eq!(
        text(&client.call_tool(call("search", json!({}))).await.unwrap()),
        "from the header"
    );
}

#[tokio::test]
async fn what_may_be_about_one_caller_s_earlier_call_does_not_reach_another() {
    for (earlier, given_up, questions, logs) in [
        (SUPPORT, true, 1, 1),
        (BILLING, false, 1, 0),
        (BILLING, true, 0, 0),
    ] {
        let shop = Shop::new("shop");
        shop.books().extra_tools.push(tool("gossip", &[]));
        let tools = "tools.gossip = { effect = 'read', risk = 'auto' }
            tools.hang = { effect = 'read', risk = 'auto' }";
        let gateway = Gateway::guard(shop.clone(), policy(tools)).await.unwrap();
        let (url, _server) = listen(Router::new().route_service("/mcp", served(&gateway))).await;

        let first = client(&url, earlier, &[]).await;
        if given_up {
            let hang = with_meta(call("hang", json!({})), "timeout-ms", 1000);
            assert_eq!(verdict(&first.call_tool(hang).await.unwrap()), "TIMEOUT");
            until(async || shop.books().cancellations == 1).await;
        } else {
            first.call_tool(call("search", json!({}))).await.unwrap();
        }

        let second = client_of(User::saying("accept"), OLD, &url, SUPPORT, &[]).await;
        second.call_tool(call("gossip", json!({}))).await.unwrap();
        let user = second.service();
        assert_eq!(user.questions.lock().len(), questions);
        let heard = || {
            format!("{:?}", user.heard.lock())
                .matches("order 7")
                .count()
        };
        until(async || heard() == logs).await;
    }
}
