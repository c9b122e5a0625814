//! What each way of failing says about whether the server acted.

use std::{error::Error, io, iter};

use http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER};
use rmcp::{
    ErrorData, ServiceError,
    model::ErrorCode,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

use super::{
    oauth::NeedsSignIn,
    transport::{ANSWER_TOO_DENSE, ANSWER_TOO_LONG, ANSWER_UNREADABLE},
};
use crate::{Class, Code, Failure, tool::classified};

pub(super) const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);

/// rmcp's HTTP client writes these internal errors itself, in place of an answer that was lost.
const SESSION_LOST: [&str; 2] = [
    "Session expired (HTTP 404)",
    "streamable HTTP session was re-initialized before the response arrived",
];

/// The first error of this type among the sources of `failure`.
pub(super) fn source<T: Error + 'static>(failure: &Failure) -> Option<&T> {
    iter::successors(failure.source(), |&error| error.source())
        .find_map(|error| error.downcast_ref())
}

/// The failure of a call that was not sent, because of `cause`.
pub(super) fn of_server_down(server: &str, cause: Failure) -> Failure {
    match cause.code() {
        _ if source::<NeedsSignIn>(&cause).is_some() => return cause,
        code @ (Code::Unauthorized | Code::Forbidden | Code::QuotaExhausted) => {
            Failure::new(code, format!("the server {server:?} refuses the gateway"))
        }
        Code::RateLimited => return cause,
        _ => Failure::retryable(format!("the server {server:?} is down")),
    }
    .with_source(cause)
}

/// The failure of a request that was handed to the transport.
pub(super) fn of_request(error: ServiceError) -> Failure {
    match error {
        ServiceError::McpError(error) if error.message == ANSWER_TOO_LONG => too_large(),
        ServiceError::McpError(error)
            if [ANSWER_UNREADABLE, ANSWER_TOO_DENSE].contains(&&*error.message) =>
        {
            Failure::new(Code::InvalidResult, error.message.into_owned()).without_retries()
        }
        ServiceError::McpError(error) => of_protocol(error),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed => {
            Failure::ambiguous("the connection closed before the server answered")
        }
        ServiceError::ResponseTooLarge { .. } => too_large(),
        ServiceError::Cancelled { .. } | ServiceError::Timeout { .. } => {
            Failure::new(Code::Cancelled, "the request was cancelled")
        }
        _ => not_a_result().with_source(error),
    }
}

pub(super) fn not_a_result() -> Failure {
    let message = "the server's answer is not a valid MCP result";
    Failure::new(Code::InvalidResult, message)
}

fn too_large() -> Failure {
    Failure::new(Code::InvalidResult, "the server's answer is over 16 MiB").without_retries()
}

/// A server words these for its client, so the message is kept.
///
/// No code proves that nothing ran, since the SDKs pass on whichever one a handler raises. The one
/// exception asks for a repeat, as an answer of `input_required` does.
fn of_protocol(error: ErrorData) -> Failure {
    let code = match error.code {
        ErrorCode::PARSE_ERROR
        | ErrorCode::INVALID_REQUEST
        | ErrorCode::METHOD_NOT_FOUND
        | ErrorCode::INVALID_PARAMS
        | ErrorCode::HEADER_MISMATCH
        | ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY
        | ErrorCode::UNSUPPORTED_PROTOCOL_VERSION => Code::ToolError,
        URL_ELICITATION_REQUIRED => Code::InputRequired,
        // The SDKs give it for whatever a handler throws, so the policy's `errors` may speak of it.
        ErrorCode::INTERNAL_ERROR if !SESSION_LOST.contains(&&*error.message) => {
            let thrown = Failure::new(Code::ToolError, error.message.clone()).with_source(error);
            return classified(thrown, Class::Ambiguous);
        }
        // A crash or a timeout is not the tool's word, so `errors_change_nothing` does not cover it.
        _ => Code::Failed,
    };
    Failure::new(code, error.message.clone()).with_source(error)
}

/// The tool's own error, if `failure` stands for one that its handler threw.
pub(super) fn thrown(failure: &Failure) -> Option<Failure> {
    let thrown = failure.source()?.downcast_ref::<Failure>()?;
    (failure.code() == Code::Failed && thrown.code() == Code::ToolError).then(|| thrown.clone())
}

pub(super) fn of_transport(error: DynamicTransportError) -> Failure {
    let cause = &error.error;
    match cause.downcast_ref() {
        Some(error) => of_pipe(error),
        None => (cause.downcast_ref().and_then(of_http)).unwrap_or_else(connection_failed),
    }
}

fn of_pipe(error: &io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::retryable("the server had quit"),
        _ => connection_failed(),
    }
}

// The cause is left out, since it may quote the URL or the body.
fn connection_failed() -> Failure {
    Failure::ambiguous("the connection to the server failed")
}

fn of_http(error: &StreamableHttpError<reqwest::Error>) -> Option<Failure> {
    match error {
        StreamableHttpError::Client(error) if error.is_connect() => Some(Failure::retryable(
            "no connection to the server could be made",
        )),
        StreamableHttpError::SessionExpired => {
            Some(Failure::ambiguous("the server has ended the session"))
        }
        StreamableHttpError::Io(error) => error.get_ref()?.downcast_ref().cloned(),
        StreamableHttpError::AuthRequired(_) => of_status(401, None),
        StreamableHttpError::InsufficientScope(_) => of_status(403, None),
        StreamableHttpError::HttpStatus(error) => {
            of_status(error.status, error.retry_after.as_deref())
        }
        // rmcp keeps any other status only in this text.
        StreamableHttpError::UnexpectedServerResponse(text) => match text.strip_prefix("HTTP ") {
            Some(status) => of_status(status.get(..3)?.parse().ok()?, None),
            None => Some(not_a_result()),
        },
        StreamableHttpError::UnexpectedContentType(_) => Some(not_a_result()),
        StreamableHttpError::ResponseBodyTooLarge { .. } => Some(too_large()),
        StreamableHttpError::ReservedHeaderConflict(name) => Some(Failure::fatal(format!(
            "the policy sets the header {name:?}, which belongs to the protocol"
        ))),
        _ => None,
    }
}

fn of_status(status: u16, retry_after: Option<&str>) -> Option<Failure> {
    let status = StatusCode::from_u16(status).ok()?;
    if status.is_redirection() {
        let message = format!("the server answered {status}, and redirects are not followed");
        return Some(Failure::ambiguous(message));
    }
    let wait = retry_after.and_then(|text| HeaderValue::from_str(text).ok());
    let headers = HeaderMap::from_iter(wait.map(|wait| (RETRY_AFTER, wait)));
    Failure::from_status(status, &headers)
}

/// Like [`of_transport`], for a client that may follow redirects: a connection that was refused may
/// then have been the second, made after the server acted.
pub(super) fn of_foreign_transport(error: DynamicTransportError) -> Failure {
    let http = error
        .error
        .downcast_ref::<StreamableHttpError<reqwest::Error>>();
    let maybe_second = matches!(http, Some(StreamableHttpError::Client(_)));
    let failure = of_transport(error);
    if maybe_second {
        failure.after_effect()
    } else {
        failure
    }
}
