//! An MCP server with its own authorisation server. It is as strict as real ones: a refresh token is
//! good once, and a second use ends the whole sign-in.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use base64_simd::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, runtime::Runtime};
use url::form_urlencoded;

/// Every token, code and secret has this in it.
pub(super) const SECRET: &str = "hunter2";

type Form = HashMap<String, String>;

#[derive(Default)]
pub(super) struct State {
    /// Where it says that it is.
    pub(super) origin: String,
    /// Where it says that a sign-in and a token are got.
    pub(super) endpoints: String,
    asked: Form,
    refresh_token: Option<String>,
    access_tokens: HashMap<String, Instant>,
    issued: usize,
    /// In seconds.
    pub(super) lifetime: u64,
    pub(super) quotes_lifetime: bool,
    pub(super) token_delay: Duration,
    pub(super) is_token_endpoint_down: bool,
    pub(super) denies: bool,
    /// How many of the next calls are run and then answered with 401.
    pub(super) late_refusals: usize,
    pub(super) wants_scope: bool,
    pub(super) token_requests: usize,
    pub(super) refusals: usize,
    pub(super) effects: usize,
}

pub(super) struct Provider {
    pub(super) url: String,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

impl Provider {
    pub(super) fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let url = format!("{origin}/mcp");
        let state = Arc::new(Mutex::new(State {
            endpoints: origin.clone(),
            origin,
            lifetime: 3600,
            ..State::default()
        }));
        let shared = state.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let (response, delay) = {
                let mut state = shared.lock().unwrap();
                (
                    state.answer(&method, &uri, &headers, &body),
                    state.token_delay,
                )
            };
            if uri.path() == "/token" {
                tokio::time::sleep(delay).await;
            }
            response
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self {
            url,
            state,
            _runtime: runtime,
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn reply(status: u16, body: &Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    (
        status,
        [("content-type", "application/json")],
        body.to_string(),
    )
        .into_response()
}

fn form(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes())
        .into_owned()
        .collect()
}

impl State {
    pub(super) fn revoke_access(&mut self) {
        self.access_tokens.clear();
    }

    pub(super) fn revoke_all(&mut self) {
        self.revoke_access();
        self.refresh_token = None;
    }

    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        let at = |path| format!("{}{path}", self.origin);
        let credentials = headers
            .get("authorization")
            .map_or("", |it| it.to_str().unwrap());
        let document = match uri.path() {
            "/mcp" if method == Method::POST => {
                return self.mcp(credentials, &body.parse().unwrap());
            }
            "/mcp" => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
            "/authorize" => return self.authorize(form(uri.query().unwrap())),
            "/token" => return self.token(credentials, &form(body)),
            "/about" => {
                json!({ "resource": at("/mcp"), "authorization_servers": [at("/sso")], "scopes_supported": ["shop"] })
            }
            "/.well-known/oauth-authorization-server/sso" => json!({
                "issuer": at("/sso"),
                "authorization_endpoint": format!("{}/authorize", self.endpoints),
                "token_endpoint": format!("{}/token", self.endpoints),
                "registration_endpoint": at("/register"),
                "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => {
                json!({ "client_id": "app", "client_secret": SECRET, "redirect_uris": [] })
            }
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        reply(200, &document)
    }

    fn authorize(&mut self, asked: Form) -> Response {
        assert_eq!(
            (&*asked["scope"], &*asked["code_challenge_method"]),
            ("shop", "S256")
        );
        let outcome = if self.denies {
            "error=access_denied"
        } else {
            "code=hunter2-code"
        };
        let back = format!(
            "{}?state={}&{outcome}",
            asked["redirect_uri"], asked["state"]
        );
        self.asked = asked;
        Redirect::to(&back).into_response()
    }

    fn token(&mut self, credentials: &str, form: &Form) -> Response {
        self.token_requests += 1;
        let refuse = |status, error| {
            reply(
                status,
                &json!({ "error": error, "error_description": format!("{form:?}") }),
            )
        };
        let basic = format!(
            "Basic {}",
            STANDARD.encode_to_string(format!("app:{SECRET}"))
        );
        if self.is_token_endpoint_down {
            return refuse(503, "temporarily_unavailable");
        } else if credentials != basic && form.get("client_secret").is_none_or(|it| it != SECRET) {
            return refuse(401, "invalid_client");
        }
        assert_eq!(form["resource"], format!("{}/mcp", self.origin));
        let is_good = match &*form["grant_type"] {
            "authorization_code" => {
                let challenge =
                    URL_SAFE_NO_PAD.encode_to_string(&Sha256::digest(&form["code_verifier"])[..]);
                challenge == self.asked["code_challenge"]
                    && form["redirect_uri"] == self.asked["redirect_uri"]
            }
            "refresh_token" => self.refresh_token.as_ref() == Some(&form["refresh_token"]),
            grant => grant == "client_credentials" && form["scope"] == "shop",
        };
        if !is_good {
            self.revoke_all();
            return refuse(400, "invalid_grant");
        }
        self.issued += 1;
        let token = format!("{SECRET}-access-{}", self.issued);
        let end = Instant::now() + Duration::from_secs(self.lifetime);
        self.access_tokens.insert(format!("Bearer {token}"), end);
        self.refresh_token = Some(format!("{SECRET}-refresh-{}", self.issued));
        let lifetime = match self.quotes_lifetime {
            true => json!(self.lifetime.to_string()),
            false => json!(self.lifetime),
        };
        let tokens = json!({
            "access_token": token,
            "token_type": "Bearer",
            "expires_in": lifetime,
            "refresh_token": self.refresh_token,
        });
        reply(200, &tokens)
    }

    fn challenge(&mut self) -> Response {
        self.refusals += 1;
        let challenge = format!(r#"Bearer resource_metadata="{}/about""#, self.origin);
        (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
    }

    fn mcp(&mut self, credentials: &str, request: &Value) -> Response {
        if self
            .access_tokens
            .get(credentials)
            .is_none_or(|&end| end < Instant::now())
        {
            return self.challenge();
        }
        let tool = |name| json!({ "name": name, "inputSchema": { "type": "object", "properties": { "order": {} } } });
        let result = match request["method"].as_str().unwrap() {
            _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
            "initialize" => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "crm", "version": "1" },
            }),
            "ping" => json!({}),
            "tools/list" => json!({ "tools": [tool("find"), tool("pay")] }),
            "tools/call" if self.wants_scope => {
                let challenge = r#"Bearer error="insufficient_scope", scope="admin""#;
                return (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]).into_response();
            }
            "tools/call" => {
                self.effects += usize::from(request["params"]["name"] == "pay");
                if self.late_refusals > 0 {
                    self.late_refusals -= 1;
                    return self.challenge();
                }
                json!({ "content": [{ "type": "text", "text": "it worked" }] })
            }
            _ => return StatusCode::BAD_REQUEST.into_response(),
        };
        reply(
            200,
            &json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }),
        )
    }
}
