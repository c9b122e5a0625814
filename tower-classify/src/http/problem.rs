use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use serde_json::json;

#[cfg(feature = "axum")]
use super::Rendered;
use super::{relay::MadeHere, stated};
use crate::{Class, Code, Failure, origin::Origin};

/// Writes a failure as an RFC 9457 problem, with its class and code in the body and the headers.
///
/// The source is never written, and the message only for a refusal or a fault in the arguments.
///
/// A handler that calls this itself passes its failure [`through_handler`](Failure::through_handler)
/// first.
pub fn problem(failure: &Failure) -> Response<Bytes> {
    let status = status(stated::rendered_code(failure));
    let body = json!({
        "type": "about:blank",
        "title": status.canonical_reason(),
        "status": status.as_u16(),
        "detail": stated::public_message(failure),
        "code": failure.code().as_str(),
        "class": failure.class().as_str(),
    });
    let mut response = Response::new(Bytes::from(body.to_string()));
    *response.status_mut() = status;
    response.extensions_mut().insert(MadeHere);

    let headers = response.headers_mut();
    let media_type = HeaderValue::from_static("application/problem+json");
    headers.insert(header::CONTENT_TYPE, media_type);
    stated::write(failure, headers);
    let fallback = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(stated::DEFAULT_WAIT);
    if let Some(wait) = stated::wait(failure).or(fallback) {
        let seconds = wait
            .as_secs()
            .saturating_add((wait.subsec_nanos() > 0).into());
        headers.insert(header::RETRY_AFTER, seconds.into());
    }
    response
}

/// What the failure of a server's stack says of the request. The stack's own layers are believed.
/// But only the service at its end makes other requests, and that is a handler.
pub fn of_server(failure: Failure) -> Failure {
    match failure.origin() {
        Origin::Downstream if !failure.was_never_sent() => failure.through_handler(),
        _ => failure,
    }
}

fn status(code: Code) -> StatusCode {
    match code {
        Code::Timeout => StatusCode::GATEWAY_TIMEOUT,
        Code::InvalidResult => StatusCode::BAD_GATEWAY,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::CircuitOpen | Code::ApprovalUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::UnknownTool | Code::NotFound => StatusCode::NOT_FOUND,
        Code::Conflict => StatusCode::UNPROCESSABLE_ENTITY,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden | Code::Denied => StatusCode::FORBIDDEN,
        Code::QuotaExhausted => StatusCode::PAYMENT_REQUIRED,
        code if code.is_refusal() => StatusCode::CONFLICT,
        code => match code.class() {
            Class::Retryable => StatusCode::SERVICE_UNAVAILABLE,
            Class::Fatal => StatusCode::BAD_REQUEST,
            Class::Ambiguous => StatusCode::INTERNAL_SERVER_ERROR,
        },
    }
}

/// A handler can return a failure, which is written as a [`problem`]. A sub-call's is [in
/// doubt](Failure::through_handler).
#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Failure {
    fn into_response(self) -> axum::response::Response {
        let failure = self.through_handler();
        let mut response = problem(&failure);
        response.extensions_mut().insert(Rendered(failure));
        response.map(axum::body::Body::from)
    }
}
