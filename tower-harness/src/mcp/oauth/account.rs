//! A server's OAuth settings, and the search for its authorisation server.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use http::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadataResolution, OAuthAddressPolicy,
};
use serde_json::json;
use tower_classify::Fingerprint;

use super::{requests::Requests, token_file::TokenFile};
use crate::{
    http_client,
    mcp::{SetupError, environment, starter::identifier},
    policy::{OAuthPolicy, ServerPolicy, is_loopback},
};

const CHALLENGE_TIME: Duration = Duration::from_secs(10);

type Discovery = (AuthorizationManager, AuthorizationMetadataResolution);

pub(in crate::mcp) struct Account {
    pub(super) server: String,
    pub(super) url: Url,
    /// With its variables filled in.
    pub(super) policy: OAuthPolicy,
    /// `None` for a user with no home.
    pub(super) file: Option<TokenFile>,
}

impl Account {
    /// `None` for a server that has no URL, or whose `headers` say who calls.
    pub(in crate::mcp) fn of(
        name: &str,
        server: &ServerPolicy,
        folder: &Path,
    ) -> Result<Option<Self>, SetupError> {
        let Some(url) = server.url.as_ref().filter(|_| !server.has_authorization()) else {
            return Ok(None);
        };
        let wrong = |key, cause| SetupError::setting(format_args!("servers.{name}.{key}"), cause);
        let expand = |key, text: &str| environment::expand(text).map_err(|cause| wrong(key, cause));
        let url = Url::parse(&expand("url", url)?);
        let url = url.map_err(|_| wrong("url", "must be an http:// or https:// URL".into()))?;
        let mut policy = server.oauth.clone().unwrap_or_default();
        for (key, value) in [
            ("oauth.client_id", &mut policy.client_id),
            ("oauth.client_secret", &mut policy.client_secret),
            ("oauth.issuer", &mut policy.issuer),
        ] {
            if let Some(text) = value {
                *text = expand(key, text)?;
            }
        }
        let path = match &policy.token_file {
            Some(path) => Some(folder.join(expand("oauth.token_file", &path.to_string_lossy())?)),
            None => default_path(name, &url),
        };
        Ok(Some(Self {
            server: name.to_owned(),
            file: path.map(|path| TokenFile::new(path, &url)),
            url,
            policy,
        }))
    }

    /// Whether the server says where to sign in.
    pub(in crate::mcp) async fn is_offered(&self) -> bool {
        is_discovered(&self.discover().await)
    }

    /// A manager that knows the authorisation server, and as yet no client.
    pub(super) async fn discover(&self) -> Result<Discovery, AuthError> {
        // First, since its client installs the TLS provider that rmcp's needs too.
        let challenge = self.challenge().await;
        let mut addresses = OAuthAddressPolicy::new(&self.url);
        if self.policy.private_network {
            addresses = addresses.allowing_private_addresses();
        }
        let (url, requests) = (self.url.clone(), Arc::new(Requests(addresses)));
        let manager = AuthorizationManager::new_with_oauth_http_client(url, requests).await?;
        let found = self.search(manager, challenge.as_deref()).await;
        if !self.policy.private_network || is_discovered(&found) {
            return found;
        }
        // Only with its own sender does rmcp take metadata that names a private IP address. That
        // sender would take a secret for loopback to the proxy.
        let manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        match self.search(manager, challenge.as_deref()).await? {
            (_, other) if is_loopback(&other.metadata.token_endpoint.parse()?) => found,
            other => Ok(other),
        }
    }

    async fn search(
        &self,
        mut manager: AuthorizationManager,
        challenge: Option<&str>,
    ) -> Result<Discovery, AuthError> {
        if let Some(issuer) = &self.policy.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = manager.resolve_metadata_from_challenge(challenge).await?;
        let metadata = &found.metadata;
        for endpoint in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
            if !self.may_have_secrets(&endpoint.parse()?) {
                let cause = "the authorisation server does not use https";
                return Err(AuthError::MetadataError(cause.into()));
            }
        }
        manager.set_metadata(metadata.clone());
        Ok((manager, found))
    }

    fn may_have_secrets(&self, url: &Url) -> bool {
        url.scheme() == "https"
            || url.scheme() == "http" && (is_loopback(url) || self.policy.private_network)
    }

    /// What the server answers to a ping with no token. rmcp asks with a GET, which a server that
    /// has no event stream may refuse without a challenge.
    async fn challenge(&self) -> Option<String> {
        let client = http_client::builder(&self.url).build().ok()?;
        let ping = (client.post(self.url.clone()))
            .header(ACCEPT, "text/event-stream, application/json")
            .json(&json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" }))
            .timeout(CHALLENGE_TIME);
        let response = ping.send().await.ok()?;
        let challenge = response.headers().get(WWW_AUTHENTICATE)?;
        challenge.to_str().ok().map(str::to_owned)
    }
}

/// Where nothing is found, rmcp guesses the endpoints.
fn is_discovered(found: &Result<Discovery, AuthError>) -> bool {
    matches!(found, Ok((_, found)) if found.source.is_discovered())
}

/// Not beside the policy, which is committed and may be within reach of an agent's tools. Not by
/// `XDG_STATE_HOME` either, which a shell has and a client does not pass on to its gateway.
fn default_path(name: &str, url: &Url) -> Option<PathBuf> {
    let hash = Fingerprint::of(&(name, url.as_str())).ok()?.to_u64();
    let file = format!("{:.64}-{hash:016x}.json", identifier(name));
    Some(env::home_dir()?.join(".tower-harness/tokens").join(file))
}
