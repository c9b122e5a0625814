use std::{error::Error, fmt};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

/// The response that [`ClassifyLayer::http`](crate::ClassifyLayer::http) turned into a failure. It
/// is that failure's [`source`](Error::source).
#[derive(Clone)]
#[non_exhaustive]
pub struct ErrorResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// As much of its body as was read to classify it.
    pub body: Bytes,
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
