//! Which web pages may call the gateway, and what their browsers are told.

use std::{sync::Arc, time::Duration};

use http::{
    HeaderName, HeaderValue, Method, Uri,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::mcp::SetupError;

#[derive(Clone)]
pub(super) struct AllowedOrigins(Arc<[Origin]>);

struct Origin {
    /// The scheme and the host, in lower case.
    site: (String, String),
    /// Among those allowed, `None` is every port.
    port: Option<u16>,
}

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let uri = text.trim().to_ascii_lowercase().parse::<Uri>().ok()?;
        let (scheme, host) = (uri.scheme_str()?, uri.host()?);
        let usual_port = match scheme {
            "http" => Some(80),
            "https" => Some(443),
            _ => None,
        };
        Some(Self {
            site: (scheme.to_owned(), host.to_owned()),
            port: uri.port_u16().or(usual_port),
        })
    }
}

impl AllowedOrigins {
    pub(super) fn new(origins: &[String]) -> Result<Self, SetupError> {
        let parse = |text: &String| {
            let origin = match text.strip_suffix(":*") {
                Some(site) => Origin::parse(site).map(|it| Origin { port: None, ..it }),
                None => Origin::parse(text),
            };
            origin.ok_or_else(|| {
                let cause = format!("{text:?} is not an origin, such as \"https://app.example\"");
                SetupError::setting("gateway.allowed_origins", cause)
            })
        };
        origins
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn allow(&self, origin: &HeaderValue) -> bool {
        let Some(origin) = origin.to_str().ok().and_then(Origin::parse) else {
            return false;
        };
        (self.0.iter())
            .any(|it| it.site == origin.site && (it.port.is_none() || it.port == origin.port))
    }

    /// A preflight carries no token, so this goes outside the check for one.
    pub(super) fn cors(&self) -> CorsLayer {
        let origins = self.clone();
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| {
                origins.allow(origin)
            }))
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            // A tool's schema may name any `Mcp-Param-` header.
            .allow_headers(AllowHeaders::mirror_request())
            .allow_private_network(true)
            .expose_headers([
                HeaderName::from_static("mcp-session-id"),
                HeaderName::from_static("mcp-protocol-version"),
                RETRY_AFTER,
                WWW_AUTHENTICATE,
            ])
            .max_age(Duration::from_mins(10))
    }
}
