//! The gateway over streamable HTTP, behind bearer tokens.

use std::{
    collections::HashMap,
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    future::{self, BoxFuture},
};
use http::{
    HeaderValue, Method, Request, Response, StatusCode, Uri,
    header::{AUTHORIZATION, WWW_AUTHENTICATE},
};
use http_body::Body;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::BoxBody};
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::local::LocalSessionManager,
};
use tokio_util::sync::CancellationToken;
use tower::Service;
use tower_classify::Fingerprint;

use super::{Caller, Gateway};
use crate::mcp::{SetupError, environment, presence::Presence, transport};

const MIN_TOKEN_LENGTH: usize = 16;
/// Many clients do not open a new session when theirs has expired.
const SESSION_IDLE_LIMIT: Duration = Duration::from_hours(4);

type Sessions = StreamableHttpService<Gateway, LocalSessionManager>;

/// A gateway as an HTTP service, to mount at a path such as `/mcp`.
///
/// A request without one of the bearer tokens gets 401, and one from another origin 403.
#[derive(Clone)]
pub struct HttpGateway {
    /// By the hash of the token, so that the time of a look-up says nothing of it. Each caller has
    /// its own sessions, and cannot enter another's.
    callers: Arc<HashMap<Fingerprint, (Caller, Sessions)>>,
    stop: CancellationToken,
    max_body_bytes: usize,
}

impl Gateway {
    /// Serves the callers of the policy's `[gateway]` table, with tokens from the environment.
    pub fn http(&self) -> Result<HttpGateway, SetupError> {
        self.http_with_tokens(self.harness().policy().gateway.tokens()?)
    }

    /// Serves these callers, each given as its name and its bearer token.
    pub fn http_with_tokens(
        &self,
        tokens: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<HttpGateway, SetupError> {
        let harness = self.harness();
        let policy = harness.policy();
        let origins = policy
            .gateway
            .allowed_origins
            .iter()
            .map(|it| with_port(it));
        let max_body_bytes = policy.arguments.max_bytes.saturating_add(4 << 20);
        let config = StreamableHttpServerConfig::default()
            // The token stops DNS rebinding, and a proxy in front may send any host.
            .disable_allowed_hosts()
            .with_allowed_origins(origins.collect::<Result<Vec<_>, _>>()?)
            .enforce_origin_validation()
            .with_json_response(true)
            .with_max_request_body_bytes(max_body_bytes);

        let mut callers = HashMap::new();
        for (name, token) in tokens {
            let (name, token) = (name.as_ref(), token.as_ref().trim());
            let refuse =
                |cause| SetupError::setting(format_args!("the token of caller {name:?}"), cause);
            let usable = token.len() >= MIN_TOKEN_LENGTH
                && token.bytes().all(|byte| byte.is_ascii_graphic());
            let hash = Fingerprint::of(&token)
                .ok()
                .filter(|_| usable)
                .ok_or_else(|| {
                    refuse(format!(
                        "it needs at least {MIN_TOKEN_LENGTH} characters, all visible ASCII"
                    ))
                })?;
            self.bar_from_deciding(token);
            let mut sessions = LocalSessionManager::default();
            sessions.session_config.keep_alive = Some(SESSION_IDLE_LIMIT);
            let gateway = self.clone();
            let service = StreamableHttpService::new(
                move || Ok(gateway.clone()),
                sessions.into(),
                config.clone(),
            );
            if let Some((Caller(other), _)) = callers.insert(hash, (Caller(name.into()), service)) {
                return Err(refuse(format!("caller {other:?} has the same one")));
            }
        }
        if callers.is_empty() {
            return Err(SetupError::setting(
                "gateway.token_env",
                "it names no caller",
            ));
        }
        Ok(HttpGateway {
            callers: callers.into(),
            stop: self.hub.stop.clone(),
            max_body_bytes,
        })
    }
}

impl crate::policy::GatewayPolicy {
    /// Each caller's name, and its token from the environment.
    #[doc(hidden)]
    pub fn tokens(&self) -> Result<Vec<(&str, String)>, SetupError> {
        let read = |(caller, variable): (&String, &String)| {
            let key = format_args!("HTTP needs a bearer token for caller {caller:?}");
            environment::read(variable).map_err(|cause| SetupError::setting(key, cause))
        };
        let tokens = self
            .token_env
            .iter()
            .map(|entry| Ok((entry.0.as_str(), read(entry)?)));
        tokens.collect()
    }
}

/// To rmcp, an origin without a port means every port.
fn with_port(origin: &str) -> Result<String, SetupError> {
    let uri = origin.trim_end_matches(":*").parse::<Uri>().ok();
    let parts = uri
        .as_ref()
        .and_then(|uri| Some((uri.scheme_str()?, uri.authority()?)));
    match parts {
        Some((_, host)) if origin.ends_with(":*") || host.port().is_some() => Ok(origin.to_owned()),
        Some(("http", host)) => Ok(format!("http://{host}:80")),
        Some(("https", host)) => Ok(format!("https://{host}:443")),
        Some(_) => Ok(format!("{origin}:*")),
        None => {
            let cause = format!("{origin:?} is not an origin, such as \"https://app.example\"");
            Err(SetupError::setting("gateway.allowed_origins", cause))
        }
    }
}

impl<B> Service<Request<B>> for HttpGateway
where
    B: Body<Data: Send, Error: fmt::Display> + Send + 'static,
{
    type Response = Response<BoxBody<Bytes, Infallible>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        // Taken out, so that nothing further in can pass it on.
        let credentials = request.headers_mut().remove(AUTHORIZATION);
        let hash = credentials.as_ref().and_then(token_hash);
        let Some(hash) = hash.filter(|hash| self.callers.contains_key(hash)) else {
            tracing::debug!("refused an HTTP request with no valid token");
            return future::ok(unauthorized()).boxed();
        };
        let (callers, limit) = (self.callers.clone(), self.max_body_bytes);
        let stop = (request.method() == Method::GET).then(|| self.stop.clone());
        Box::pin(async move {
            let (caller, service) = &callers[&hash];
            request.extensions_mut().insert(caller.clone());
            let ends_session = request.method() == Method::DELETE;
            let presence = Presence::default();
            let present = presence.end_on_drop();
            request.extensions_mut().insert(presence);
            let mut response = service.handle(transport::readable(request, limit)).await;
            if response.status() == StatusCode::BAD_REQUEST {
                tracing::warn!(
                    caller = &*caller.0,
                    "answered a request with 400 Bad Request"
                );
            }
            // The Python client takes rmcp's 202 for a failure.
            if ends_session && response.status() == StatusCode::ACCEPTED {
                *response.status_mut() = StatusCode::NO_CONTENT;
            }
            // A shutdown ends the streams that never would. rmcp's own token would also cut off the
            // answers to the last writes.
            Ok(match stop {
                Some(stop) => response.map(|body| {
                    let frames = BodyStream::new(body).take_until(stop.cancelled_owned());
                    BoxBody::new(StreamBody::new(frames))
                }),
                // The body is dropped when its socket closes or its session ends.
                None => response.map(|body| {
                    BoxBody::new(body.map_frame(move |frame| {
                        let _ = &present;
                        frame
                    }))
                }),
            })
        })
    }
}

fn token_hash(credentials: &HeaderValue) -> Option<Fingerprint> {
    let (scheme, token) = credentials.to_str().ok()?.split_once(' ')?;
    let token = scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| token.trim())?;
    Fingerprint::of(&token).ok()
}

fn unauthorized() -> Response<BoxBody<Bytes, Infallible>> {
    let body = Full::from("send one of the gateway's tokens as `Authorization: Bearer TOKEN`\n");
    let mut response = Response::new(body.boxed());
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    let challenge = HeaderValue::from_static("Bearer");
    response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    response
}

impl fmt::Debug for HttpGateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let callers: Vec<_> = self.callers.values().map(|(caller, _)| caller).collect();
        f.debug_struct("HttpGateway")
            .field("callers", &callers)
            .finish()
    }
}
