//! Keeping a stored response readable to a repeat with other headers, when compression or CORS lies
//! inside the ledger. A replay does not pass through those layers.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header, request::Parts};
use http_body::Body;
use tower_classify::{BoxError, http::Buffered};
use tower_service::Service;

use super::IDEMPOTENCY_KEY;
use crate::call::InnerService;

/// Has the response come in the one encoding that every client reads.
pub(super) fn ask_for_plain(request: &mut HeaderMap, is_grpc: bool) {
    request.remove(header::ACCEPT_ENCODING);
    if is_grpc {
        request.remove("grpc-accept-encoding");
    }
}

/// Whether the response says that it depends on the origin, and is not for this request's.
///
/// Only then is there something inside that answers a preflight without running the handler.
pub(super) fn is_for_another_origin(request: &HeaderMap, response: &HeaderMap) -> bool {
    let Some(origin) = request.get(header::ORIGIN) else {
        return false;
    };
    let allowed = response.get(header::ACCESS_CONTROL_ALLOW_ORIGIN);
    allowed.is_none_or(|allowed| allowed != origin && allowed != "*")
        && (response.get_all(header::VARY).iter())
            .flat_map(|names| names.to_str().unwrap_or_default().split(','))
            .any(|name| name.trim().eq_ignore_ascii_case("origin"))
}

/// Puts in `response` what the CORS layer grants this request's origin. Only that layer knows, so
/// it is sent the preflight that the browser has sent it before.
pub(super) async fn ask_about_origin<S, In, Out>(
    inner: &mut InnerService<S>,
    mut head: Parts,
    response: &mut HeaderMap,
) where
    S: Service<Request<Buffered<In>>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
    In: Body<Data = Bytes>,
{
    let method = HeaderValue::from_str(head.method.as_str()).expect("a method is a token");
    head.method = Method::OPTIONS;
    head.headers
        .insert(header::ACCESS_CONTROL_REQUEST_METHOD, method);
    for name in [IDEMPOTENCY_KEY, header::CONTENT_LENGTH] {
        head.headers.remove(name);
    }
    if inner.ready().await.is_err() {
        return;
    }
    let preflight = Request::from_parts(head, Buffered::default());
    let Ok(granted) = inner.call(preflight).await else {
        return;
    };
    for name in [
        header::ACCESS_CONTROL_ALLOW_ORIGIN,
        header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
    ] {
        match granted.headers().get(&name) {
            Some(value) => response.insert(name, value.clone()),
            None => response.remove(name),
        };
    }
}
