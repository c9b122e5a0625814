//! What every request passes before it reaches a page.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{ReviewPage, authenticate::stranger, view::Visit};

/// The pages have no script, and load nothing but their style sheet.
const POLICY: &str = "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

pub(super) async fn guard(
    State(site): State<Arc<ReviewPage>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut response = match site.authenticator.identify(&parts).await {
        Err(refusal) => refusal,
        Ok(reviewer) if reviewer.trim().is_empty() => stranger(),
        Ok(_) if !parts.method.is_safe() && !is_same_origin(&parts) => {
            let why = "This form was not sent from the review page, so nothing was decided.";
            (StatusCode::FORBIDDEN, why).into_response()
        }
        Ok(reviewer) => {
            parts.extensions.insert(Visit { site, reviewer });
            next.run(Request::from_parts(parts, body)).await
        }
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Under `no-referrer`, browsers send `Origin: null` with the page's own forms.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Whether the browser vouches that this very origin made the request. No page can forge either
/// header. `Sec-Fetch-Site` survives a proxy that rewrites `Host`, but plain HTTP does not get it.
fn is_same_origin(request: &Parts) -> bool {
    let header = |name: &str| request.headers.get(name)?.to_str().ok();
    if let Some(site) = header("sec-fetch-site") {
        return site == "same-origin";
    }
    let host = header("host").or(request.uri.authority().map(|host| host.as_str()));
    let origin = header("origin").and_then(|origin| origin.split_once("://"));
    matches!((origin, host), (Some((_, origin)), Some(host)) if origin.eq_ignore_ascii_case(host))
}
