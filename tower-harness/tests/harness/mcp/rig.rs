//! Clients, and servers on loopback.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    middleware::{self, Next},
    response::IntoResponse,
};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleClient, Service, ServiceExt,
    model::*,
    service::{
        ClientLifecycleMode, ClientServiceExt, NotificationContext, RequestContext, RunningService,
    },
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::{Value, from_value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use tower_harness::{Policy, mcp::Gateway, policy::ServerPolicy};

use super::shop::Shop;

pub(super) const OLD: &str = "2025-11-25";
pub(super) const NEW: &str = "2026-07-28";
pub(super) const VERSIONS: [&str; 3] = ["2025-06-18", OLD, NEW];

const READS: &str = r#"
    tools.search = { effect = "read", risk = "auto" }
    tools.crawl = { effect = "read", risk = "auto" }
    tools.was_refunded = { effect = "read", risk = "auto" }
"#;

/// The reads, and `more`.
pub(super) fn policy(more: &str) -> Policy {
    let policy: Policy = format!("{READS}\n{more}").parse().unwrap();
    policy.store("memory:")
}

/// The table of `refund`, to which more keys can be added.
pub(super) fn refund_table(risk: &str) -> String {
    format!(
        "[tools.refund]\neffect = 'write'\nrisk = '{risk}'\nidentity = ['order']\nfree_text = ['reason']\n"
    )
}

pub(super) fn refund(reason: &str) -> CallToolRequestParams {
    call(
        "refund",
        json!({ "order": 7, "cents": 500, "reason": reason }),
    )
}

pub(super) fn call(name: &str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(name.to_owned()).with_arguments(from_value(arguments).unwrap())
}

pub(super) fn with_meta(
    mut call: CallToolRequestParams,
    key: &str,
    value: impl Into<Value>,
) -> CallToolRequestParams {
    call.meta_or_default()
        .insert(format!("tower-harness/{key}"), value.into());
    call
}

pub(super) fn text(result: &CallToolResult) -> String {
    let texts = result.content.iter().filter_map(ContentBlock::as_text);
    texts
        .map(|block| &*block.text)
        .collect::<Vec<_>>()
        .join("\n")
}

/// The failure's code, `replayed` or `ok`.
pub(super) fn verdict(result: &CallToolResult) -> &str {
    let label = |key: &str| result.meta.as_ref()?.get(&format!("tower-harness/{key}"));
    let code = label("code").and_then(Value::as_str);
    assert_eq!(code.is_some(), result.is_error == Some(true));
    assert!(code.is_none_or(|code| text(result).contains(code)));
    code.or(label("replayed").map(|_| "replayed"))
        .unwrap_or("ok")
}

pub(super) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not happen in 30 s");
}

/// The person at a client. One with no `answer` cannot be asked.
#[derive(Default)]
pub(super) struct User {
    pub(super) answer: Option<Value>,
    pub(super) thinks: Duration,
    pub(super) questions: Mutex<Vec<String>>,
    pub(super) heard: Mutex<Vec<ServerNotification>>,
    pub(super) version: ProtocolVersion,
}

impl User {
    pub(super) fn saying(action: &str) -> Self {
        let answer = Some(json!({ "action": action, "content": { "seat": "12A" } }));
        Self {
            answer,
            ..Self::default()
        }
    }
}

impl Service<RoleClient> for User {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let request = serde_json::to_value(request).unwrap();
        self.questions
            .lock()
            .push(request["params"]["message"].to_string());
        tokio::time::sleep(self.thinks).await;
        Ok(ClientResult::ElicitResult(
            from_value(self.answer.clone().unwrap()).unwrap(),
        ))
    }

    async fn handle_notification(
        &self,
        heard: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        self.heard.lock().push(heard);
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default().with_protocol_version(self.version.clone());
        config.capabilities.elicitation =
            self.answer.as_ref().map(|_| ElicitationCapability::new());
        config
    }
}

pub(super) type Client = RunningService<RoleClient, User>;

pub(super) fn lifecycle(version: &str) -> ClientLifecycleMode {
    match version {
        NEW => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
        _ => ClientLifecycleMode::Initialize,
    }
}

pub(super) async fn connect(
    server: &(impl rmcp::ServerHandler + Clone),
    version: &str,
    mut user: User,
) -> Client {
    let ((near, far), server) = (tokio::io::duplex(1 << 16), server.clone());
    tokio::spawn(async { server.serve(far).await.ok()?.waiting().await.ok() });
    user.version = from_value(version.into()).unwrap();
    user.serve_with_lifecycle(near, lifecycle(version))
        .await
        .unwrap()
}

pub(super) async fn tool_names(peer: &Peer<RoleClient>) -> Vec<String> {
    let tools = peer.list_all_tools().await.unwrap();
    tools.into_iter().map(|tool| tool.name.into()).collect()
}

/// What stands between the gateway and a shop.
#[derive(Default)]
pub(super) struct Network {
    /// Answers in the shop's place.
    pub(super) refusal: Option<StatusCode>,
    /// Replaces the answer to the next refund.
    pub(super) after_effect: Option<StatusCode>,
    pub(super) headers: Vec<HeaderMap>,
    /// While it is set, requests are never answered, and it gets their methods.
    pub(super) stuck: Option<Vec<String>>,
}

pub(super) struct Remote {
    pub(super) policy: ServerPolicy,
    pub(super) network: Arc<Mutex<Network>>,
    pub(super) sessions: Arc<LocalSessionManager>,
    pub(super) task: AbortOnDropHandle<()>,
}

pub(super) async fn listen(router: Router) -> (String, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    (url, AbortOnDropHandle::new(task))
}

impl Remote {
    pub(super) async fn new(shop: &Shop, version: &str) -> Self {
        let (network, sessions) = (
            Arc::<Mutex<Network>>::default(),
            Arc::<LocalSessionManager>::default(),
        );
        let (served, state) = (shop.clone(), network.clone());
        let config = StreamableHttpServerConfig::default();
        let service =
            StreamableHttpService::new(move || Ok(served.clone()), sessions.clone(), config);
        let interfere = move |request: Request, next: Next| {
            let network = state.clone();
            async move {
                network.lock().headers.push(request.headers().clone());
                if let Some(status) = network.lock().refusal {
                    return status.into_response();
                }
                let (head, body) = request.into_parts();
                let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
                let method =
                    serde_json::from_slice::<Value>(&body).unwrap_or_default()["method"].take();
                let note = |stuck: &mut Vec<_>| stuck.extend(method.as_str().map(String::from));
                if network.lock().stuck.as_mut().map(note).is_some() {
                    return std::future::pending().await;
                }
                let is_refund = String::from_utf8_lossy(&body).contains(r#""name":"refund""#);
                let lost = network.lock().after_effect.take_if(|_| is_refund);
                let response = next.run(Request::from_parts(head, body.into())).await;
                let Some(status) = lost else {
                    return response;
                };
                // The shop has acted by the time that its answer is whole.
                let _ = axum::body::to_bytes(response.into_body(), usize::MAX).await;
                (status, [("location", "/mcp")]).into_response()
            }
        };
        let router = Router::new()
            .route_service("/mcp", service)
            .layer(middleware::from_fn(interfere));
        let (url, task) = listen(router).await;
        let mut policy = ServerPolicy::url(url);
        policy.protocol = Some(version.into());
        Self {
            policy,
            network,
            sessions,
            task,
        }
    }

    pub(super) async fn gateway(&self, more: &str) -> Gateway {
        let mut policy = policy(more);
        policy.servers.insert("shop".into(), self.policy.clone());
        Gateway::start(policy).await.unwrap()
    }
}

/// A shop, and a gateway that wraps it.
pub(super) async fn guarded(more: &str) -> (Shop, Gateway) {
    let shop = Shop::new("shop");
    (
        shop.clone(),
        Gateway::guard(shop, policy(more)).await.unwrap(),
    )
}
