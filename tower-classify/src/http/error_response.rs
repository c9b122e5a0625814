use std::{error::Error, fmt};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::seen::Seen;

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
    pub(super) fn copy_of(seen: &Seen<'_>) -> Self {
        let mut headers = seen.headers.clone();
        headers.extend(seen.trailers.cloned().unwrap_or_default());
        Self {
            status: seen.status,
            headers,
            body: seen.body.clone(),
        }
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
