//! The gateway over streamable HTTP, behind bearer tokens.

mod answer;
mod entrance;
mod history;
mod origins;
mod refusal;
mod sessions;
mod streams;

use std::{
    collections::HashMap,
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{self, BoxFuture},
};
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{AUTHORIZATION, ORIGIN},
};
use http_body::Body;
use http_body_util::combinators::BoxBody;
use tower::{Layer, Service};
use tower_classify::Fingerprint;
use tower_http::cors::Cors;

use self::{answer::ResponseBody, entrance::Entrance, origins::AllowedOrigins, refusal::Refusal};
use super::{Caller, Gateway};
use crate::mcp::{SetupError, environment};

const MIN_TOKEN_LENGTH: usize = 16;

/// A gateway as an HTTP service, to mount at a path such as `/mcp`.
///
/// A request without one of the bearer tokens gets 401, one from another origin 403, and one past
/// its caller's limits 413 or 429. An allowed origin gets its CORS preflight answered. A response has
/// its [`Caller`] among its extensions. Connections are for the server that you mount it in to limit.
#[derive(Clone)]
pub struct HttpGateway(Cors<Authenticate>);

#[derive(Clone)]
struct Authenticate {
    /// By the hash of the token, so that the time of a look-up says nothing of it. Each caller has
    /// its own sessions, and cannot enter another's.
    callers: Arc<HashMap<Fingerprint, Arc<Entrance>>>,
    origins: AllowedOrigins,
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
        let origins = AllowedOrigins::new(&self.harness().policy().gateway.allowed_origins)?;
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
            let entrance = Entrance::new(Caller(name.into()), self.clone());
            if let Some(other) = callers.insert(hash, Arc::new(entrance)) {
                let other = &other.caller.0;
                return Err(refuse(format!("caller {other:?} has the same one")));
            }
        }
        if callers.is_empty() {
            return Err(SetupError::setting(
                "gateway.token_env",
                "it names no caller",
            ));
        }
        let (cors, callers) = (origins.cors(), callers.into());
        Ok(HttpGateway(cors.layer(Authenticate { callers, origins })))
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

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.0.call(request).boxed()
    }
}

impl<B> Service<Request<B>> for Authenticate
where
    B: Body<Data: Send> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        // Taken out, so that nothing further in can pass it on.
        let credentials = request.headers_mut().remove(AUTHORIZATION);
        let hash = credentials.as_ref().and_then(token_hash);
        let Some(entrance) = hash.and_then(|hash| self.callers.get(&hash)).cloned() else {
            tracing::debug!("refused an HTTP request with no valid token");
            return future::ok(refusal::unauthorized()).boxed();
        };
        if (request.headers().get(ORIGIN)).is_some_and(|origin| !self.origins.allow(origin)) {
            tracing::debug!("refused an HTTP request from another origin");
            let cause = "this origin is not among the policy's gateway.allowed_origins";
            return future::ok(Refusal::new(StatusCode::FORBIDDEN, cause).into_response()).boxed();
        }
        Box::pin(async move { Ok(entrance.handle(request).await) })
    }
}

fn token_hash(credentials: &HeaderValue) -> Option<Fingerprint> {
    let (scheme, token) = credentials.to_str().ok()?.split_once(' ')?;
    let token = scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| token.trim())?;
    Fingerprint::of(&token).ok()
}

impl fmt::Debug for HttpGateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entrances = self.0.get_ref().callers.values();
        let callers: Vec<_> = entrances.map(|entrance| &entrance.caller).collect();
        f.debug_struct("HttpGateway")
            .field("callers", &callers)
            .finish()
    }
}
