use std::{fmt, path::PathBuf};

use serde::Deserialize;
use url::{Host, Url};

use super::complaints::Table;

/// A `[servers.NAME.oauth]` table. A server that registers its clients by itself needs none.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuthPolicy {
    /// How tokens are got.
    pub grant: Grant,
    /// The id of a client that was registered beforehand.
    pub client_id: Option<String>,
    /// That client's secret, as `${NAME}`.
    pub client_secret: Option<String>,
    /// The scopes to ask for. By default, those that the server names.
    pub scopes: Vec<String>,
    /// Where the browser comes back to, on loopback. By default `/callback` on any free port.
    pub redirect_uri: Option<String>,
    /// The only authorisation server to deal with. By default, the one that the server names.
    pub issuer: Option<String>,
    /// Whether the authorisation server may have a private address, and there do without TLS.
    pub private_network: bool,
    /// Where a sign-in is kept. By default, under `.tower-harness/tokens` in the user's home.
    pub token_file: Option<PathBuf>,
}

/// How a gateway gets its tokens for a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    /// A person signs in once, with `tower-harness login`.
    #[default]
    AuthorizationCode,
    /// The gateway signs in as itself, with `client_id` and `client_secret`.
    ClientCredentials,
}

impl OAuthPolicy {
    pub(super) fn check(&self, server: &mut Table<'_>) {
        let is_for_person = self.redirect_uri.is_some() || self.token_file.is_some();
        let is_own = self.grant == Grant::ClientCredentials;
        let can_listen =
            |uri: &str| Url::parse(uri).is_ok_and(|it| it.scheme() == "http" && is_loopback(&it));
        server
            .when(
                self.client_secret.is_some() && self.client_id.is_none(),
                "oauth",
                "`client_secret` needs a `client_id`",
            )
            .when(
                is_own && self.client_secret.is_none(),
                "oauth",
                "the grant `client_credentials` needs `client_id` and `client_secret`",
            )
            .when(
                is_own && is_for_person,
                "oauth",
                "the grant `client_credentials` has no `redirect_uri` or `token_file`",
            )
            .when(
                !self.redirect_uri.as_deref().is_none_or(can_listen),
                "oauth",
                "`redirect_uri` must be on loopback, such as \"http://127.0.0.1:8765/callback\"",
            );
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl fmt::Debug for OAuthPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthPolicy")
            .field("grant", &self.grant)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
