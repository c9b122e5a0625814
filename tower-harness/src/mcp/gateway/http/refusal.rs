//! The responses that the gateway gives in rmcp's place.

use std::borrow::Cow;

use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use http_body_util::{BodyExt, Full};
use rmcp::{ErrorData, model::RequestId};
use serde_json::json;

use super::answer::ResponseBody;
use crate::mcp::{
    allowance::Overload,
    transport::{BodyFault, REQUEST_TOO_DENSE},
};

pub(super) struct Refusal {
    status: StatusCode,
    pub(super) cause: Cow<'static, str>,
    pub(super) id: Option<RequestId>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl Into<Cow<'static, str>>) -> Self {
        Self {
            status,
            cause: cause.into(),
            id: None,
        }
    }

    pub(super) fn of_body(fault: BodyFault, limit: usize) -> Self {
        match fault {
            BodyFault::Incomplete => Self::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request's body did not arrive whole within 30 s",
            ),
            BodyFault::TooLong => Self::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the request is over {limit} bytes"),
            ),
            BodyFault::TooManyValues(id) => Self {
                id,
                ..Self::new(StatusCode::PAYLOAD_TOO_LARGE, REQUEST_TOO_DENSE)
            },
            BodyFault::Overload(overload) => overload.into(),
        }
    }

    pub(super) fn into_response(self) -> Response<ResponseBody> {
        let error = match self.status.is_server_error() {
            true => ErrorData::internal_error(self.cause, None),
            false => ErrorData::invalid_request(self.cause, None),
        };
        // rmcp would leave out an id that is not known. The Python client then drops the cause, and
        // reports an internal error, as if the request might have run.
        let (id, error) = (json!(self.id), json!(error));
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
        let mut response = Response::new(Full::from(body).boxed());
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

impl From<Overload> for Refusal {
    fn from(overload: Overload) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, overload.cause())
    }
}

pub(super) fn unauthorized() -> Response<ResponseBody> {
    let body = Full::from("send one of the gateway's tokens as `Authorization: Bearer TOKEN`\n");
    let mut response = Response::new(body.boxed());
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    let challenge = HeaderValue::from_static("Bearer");
    response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    response
}
