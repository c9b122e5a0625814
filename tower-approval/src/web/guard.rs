//! What every request passes before it reaches a page or the API.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{
    ReviewPage, api,
    authenticate::{Credentials, stranger},
    view::{Problem, Visit},
};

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
        Ok(reviewer) => match admit(&site, &parts).await {
            Ok(()) => {
                parts.extensions.insert(Visit { site, reviewer });
                next.run(Request::from_parts(parts, body)).await
            }
            Err(problem) if is_for_api(&parts) => api::Refusal::from(problem).into_response(),
            Err(problem) => (problem.status, problem.message).into_response(),
        },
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

/// Checks the request of someone whom the authenticator has named.
async fn admit(site: &ReviewPage, request: &Parts) -> Result<(), Problem> {
    let forbid = |why: &str| {
        tracing::debug!(why, "the review page refused a request");
        Err(Problem::new(StatusCode::FORBIDDEN, why))
    };
    if !request.method.is_safe() && !is_meant(site, request) {
        return forbid(match is_for_api(request) {
            true => {
                "Nothing was decided. Send a bearer token or `Content-Type: application/json`, \
                 and not from another site's page."
            }
            false => {
                "This form was not sent from the review page, so nothing was decided. Behind a \
                 proxy that rewrites `Host`, the page must be told its public address."
            }
        });
    }
    match Credentials::of(request) {
        Some(given) if site.approvals.is_barred(given.token()).await? => forbid(
            "This token is also a caller's, which could then approve its own calls. Give the \
             reviewer a new one.",
        ),
        _ => Ok(()),
    }
}

fn is_for_api(request: &Parts) -> bool {
    request.uri.path().starts_with(api::PREFIX)
}

/// Whether no other site's page can have made the request. None can forge these headers.
/// `Sec-Fetch-Site` survives a proxy that rewrites `Host`, but plain HTTP does not get it.
fn is_meant(site: &ReviewPage, request: &Parts) -> bool {
    let header = |name: &str| request.headers.get(name)?.to_str().ok();
    if let Some(site) = header("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = header("origin") else {
        let is_json = header("content-type").is_some_and(|it| it.starts_with("application/json"));
        let is_bearer = matches!(Credentials::of(request), Some(Credentials::Bearer(_)));
        return is_for_api(request) && (is_json || is_bearer);
    };
    let host = header("host").or(request.uri.authority().map(|host| host.as_str()));
    let own = origin.split_once("://").zip(host);
    own.is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
        || (site.origin.as_ref()).is_some_and(|public| public.eq_ignore_ascii_case(origin))
}
