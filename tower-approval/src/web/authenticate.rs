use std::{fmt, future::ready};

use axum::{
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use subtle::ConstantTimeEq;

/// Says who sent a request. Whoever it names may decide, and goes in the history.
///
/// A closure from `&Parts` to `Option<String>` is one: it can read what your own login middleware
/// left in the extensions.
pub trait Authenticator: Send + Sync + 'static {
    /// The reviewer's name, or the response for a stranger, such as a redirect to a login page.
    fn identify<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<String, Response>>;
}

impl<F: Fn(&Parts) -> Option<String> + Send + Sync + 'static> Authenticator for F {
    fn identify<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<String, Response>> {
        Box::pin(ready(self(request).ok_or_else(stranger)))
    }
}

pub(super) fn stranger() -> Response {
    (StatusCode::UNAUTHORIZED, "Sign in to review requests.").into_response()
}

/// Names and tokens, asked for by the browser's own dialog. A program may send a token alone, as
/// `Authorization: Bearer TOKEN`.
///
/// Tokens travel in the clear and guesses are not limited, so generate long ones, and serve the
/// page on loopback or behind TLS.
#[derive(Clone)]
pub struct BasicAuth(Vec<(String, String)>);

impl BasicAuth {
    /// Lets in each name with its token. An empty token lets nobody in.
    pub fn new(
        reviewers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let reviewers = reviewers
            .into_iter()
            .map(|(name, token)| (name.into(), token.into()));
        Self(reviewers.filter(|(_, token)| !token.is_empty()).collect())
    }

    fn reviewer(&self, request: &Parts) -> Option<String> {
        let given = Credentials::of(request)?;
        let is_theirs = |(name, token): &&(String, String)| match &given {
            Credentials::Basic(pair) => is_same(&format!("{name}:{token}"), pair),
            Credentials::Bearer(bearer) => is_same(token, bearer),
        };
        let mut named = self.0.iter().filter(is_theirs).map(|(name, _)| name);
        // A token that two people share does not say who decided.
        let first = named.next()?;
        named.all(|name| name == first).then(|| first.clone())
    }
}

fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

/// What a request's `Authorization` holds.
pub(super) enum Credentials {
    /// `NAME:TOKEN`.
    Basic(String),
    Bearer(String),
}

impl Credentials {
    pub(super) fn of(request: &Parts) -> Option<Self> {
        let header = request.headers.get(header::AUTHORIZATION)?.to_str().ok()?;
        let (scheme, given) = header.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(Self::Bearer(given.trim().into())),
            "basic" => {
                let pair = base64_simd::STANDARD.decode_to_vec(given.trim()).ok()?;
                String::from_utf8(pair).ok().map(Self::Basic)
            }
            _ => None,
        }
    }

    pub(super) fn token(&self) -> &str {
        match self {
            Self::Basic(pair) => pair.split_once(':').map_or(pair, |(_, token)| token),
            Self::Bearer(token) => token,
        }
    }
}

impl Authenticator for BasicAuth {
    fn identify<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<String, Response>> {
        let challenge = [(
            header::WWW_AUTHENTICATE,
            r#"Basic realm="Approvals", charset="UTF-8""#,
        )];
        let reviewer = self.reviewer(request);
        Box::pin(ready(
            reviewer.ok_or_else(|| (challenge, stranger()).into_response()),
        ))
    }
}

impl fmt::Debug for BasicAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BasicAuth").finish_non_exhaustive()
    }
}
