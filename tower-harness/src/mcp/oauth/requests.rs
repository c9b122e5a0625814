//! Sends the requests of rmcp's OAuth client.
//!
//! rmcp's own sender cannot be wrapped, and its parser refuses a token whose `expires_in` is a
//! string, as some providers write it. So this one applies rmcp's checks of addresses itself.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use reqwest::{
    Body, Request, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use rmcp::transport::auth::{
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy,
    OAuthHttpRequest,
};
use serde_json::Value;

use crate::http_client;

const TIME: Duration = Duration::from_secs(30);
const MAX_BODY: usize = 1 << 20;
const REFUSED: &str = "the server's metadata names an address that is not public";

/// A server chooses where these requests go, so they are kept to the addresses that it may name.
pub(super) struct Requests(pub(super) OAuthAddressPolicy);

impl OAuthHttpClient for Requests {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let request = Request::try_from(asked.request)?;
            let url = request.url();
            if !self.0.allows_url(url) {
                return Err(REFUSED.into());
            }
            let resolver = Resolver {
                host: url.host_str().unwrap_or_default().to_owned(),
                allowed: self.0,
            };
            let mut client = http_client::builder(url).dns_resolver(resolver);
            if asked.redirect_policy == OAuthHttpRedirectPolicy::Follow {
                client = client.redirect(within_origin(url));
            }
            let client = client.timeout(asked.timeout.unwrap_or(TIME)).build()?;
            let response = http::Response::<Body>::from(client.execute(request).await?);
            let (head, body) = response.into_parts();
            let body = Limited::new(body, MAX_BODY).collect().await?.to_bytes();
            let body = with_numeric_lifetime(&body).unwrap_or_else(|| body.into());
            Ok(http::Response::from_parts(head, body))
        })
    }
}

/// Only that origin's address has been checked.
fn within_origin(url: &Url) -> redirect::Policy {
    let origin = url.origin();
    redirect::Policy::custom(move |attempt| match attempt.url().origin() == origin {
        true => redirect::Policy::default().redirect(attempt),
        false => attempt.stop(),
    })
}

/// `None` unless the body has digits in a string for `expires_in`.
fn with_numeric_lifetime(body: &[u8]) -> Option<Vec<u8>> {
    let mut response: Value = serde_json::from_slice(body).ok()?;
    let lifetime = response.get_mut("expires_in")?;
    *lifetime = lifetime.as_str()?.parse::<u64>().ok()?.into();
    serde_json::to_vec(&response).ok()
}

/// Gives only the allowed addresses of one request's host.
struct Resolver {
    host: String,
    allowed: OAuthAddressPolicy,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        // Any other name is that of a proxy, which the user chose.
        let (is_proxy, allowed) = (name.as_str() != self.host, self.allowed);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let usable: Vec<_> = found
                .filter(|address| is_proxy || allowed.allows_resolved_ip(address.ip()))
                .collect();
            if usable.is_empty() {
                return Err(REFUSED.into());
            }
            Ok(Box::new(usable.into_iter()) as Addrs)
        })
    }
}
