//! A client over HTTP that leaves while its write awaits a reviewer.

use std::time::Duration;

use axum::Router;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::rig::*;

const TOKEN: &str = "the-token-of-support";

struct Session {
    http: reqwest::Client,
    url: String,
    version: &'static str,
    id: Option<String>,
}

impl Session {
    async fn open(url: String, version: &'static str) -> Self {
        #[allow(deprecated, reason = "it has no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let mut session = Self {
            http: http.build().unwrap(),
            url,
            version,
            id: None,
        };
        if version != NEW {
            let client = json!({ "name": "a", "version": "1" });
            let params =
                json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client });
            let opened = session.post(json!({ "id": 0, "method": "initialize", "params": params }));
            let opened = opened.send().await.unwrap();
            session.id = Some(opened.headers()["mcp-session-id"].to_str().unwrap().into());
            let ready = session.post(json!({ "method": "notifications/initialized" }));
            ready.send().await.unwrap();
        }
        session
    }

    fn request(&self, method: Method) -> RequestBuilder {
        let request = (self.http.request(method, &self.url).bearer_auth(TOKEN))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", self.version);
        match &self.id {
            Some(id) => request.header("mcp-session-id", id),
            None => request,
        }
    }

    fn post(&self, mut message: Value) -> RequestBuilder {
        message["jsonrpc"] = "2.0".into();
        (self.request(Method::POST))
            .header("content-type", "application/json")
            .header("mcp-method", message["method"].as_str().unwrap())
            .body(message.to_string())
    }

    async fn refund(&self) -> String {
        let mut params = json!({ "name": "refund", "arguments": { "order": 7 } });
        if self.version == NEW {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": NEW,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let call = self.post(json!({ "id": 1, "method": "tools/call", "params": params }));
        let response = call.header("mcp-name", "refund").send().await.unwrap();
        response.text().await.unwrap()
    }
}

#[tokio::test]
async fn a_write_is_not_sent_once_its_socket_or_its_session_has_closed() {
    for (version, ends_session) in [(OLD, false), (OLD, true), (NEW, false)] {
        let (shop, gateway) =
            guarded(&format!("approval.wait = '1h'\n{}", refund_table("review"))).await;
        let service = gateway.http_with_tokens([("support", TOKEN)]).unwrap();
        let (url, _server) = listen(Router::new().route_service("/mcp", service)).await;
        let approvals = gateway.harness().approvals();
        let session = Session::open(url.clone(), version).await;

        let mut call = Box::pin(session.refund());
        tokio::select! {
            answer = &mut call => panic!("it waits: {answer}"),
            () = until(async || !approvals.pending().await.unwrap().is_empty()) => {}
        }
        match ends_session {
            true => drop(session.request(Method::DELETE).send().await.unwrap()),
            false => drop(call),
        }
        sleep(Duration::from_millis(300)).await;
        let request = approvals.pending().await.unwrap().remove(0);
        approvals.approve(&request, "reviewer").await.unwrap();
        sleep(Duration::from_millis(300)).await;
        assert!(shop.books().effects.is_empty(), "{version} {ends_session}");

        let answer = Session::open(url, version).await.refund().await;
        assert!(
            answer.contains("refund 1") && !answer.contains("REPLAYED"),
            "{answer}"
        );
    }
}
