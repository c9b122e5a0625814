use std::{error::Error, fmt};

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::Buffered;

/// The response that [`ClassifyLayer::http`](crate::ClassifyLayer::http) turned into a failure. It
/// is that failure's [`source`](Error::source).
#[derive(Clone)]
#[non_exhaustive]
pub struct ErrorResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its headers, and its trailers if they were read.
    pub headers: HeaderMap,
    /// As much of its body as was read to classify it.
    pub body: Bytes,
}

impl ErrorResponse {
    pub(super) fn new<B: Body<Data = Bytes>>(
        status: StatusCode,
        mut headers: HeaderMap,
        body: &Buffered<B>,
    ) -> Self {
        headers.extend(body.trailers().cloned().unwrap_or_default());
        let body = body.bytes().clone();
        Self {
            status,
            headers,
            body,
        }
    }

    pub(super) fn copy_of<B: Body<Data = Bytes>>(response: &Response<Buffered<B>>) -> Self {
        Self::new(
            response.status(),
            response.headers().clone(),
            response.body(),
        )
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a response with status {}", self.status.as_u16())
    }
}

impl fmt::Debug for ErrorResponse {
    // Headers and bodies stay out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ErrorResponse")
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}

impl Error for ErrorResponse {}
