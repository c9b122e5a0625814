use bytes::Bytes;
use http::{Extensions, HeaderMap, Response, StatusCode};
use http_body::Body;

use super::{Buffered, HttpResponse};

/// A response as far as it was read. It is a view, since taking reqwest's apart is dear.
pub(crate) struct Seen<'a> {
    pub(crate) status: StatusCode,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) extensions: &'a Extensions,
    pub(crate) body: &'a Bytes,
    pub(crate) trailers: Option<&'a HeaderMap>,
    /// Whether reading the body met an error.
    #[cfg_attr(not(feature = "grpc"), allow(dead_code))]
    pub(crate) has_failed: bool,
}

impl<'a> Seen<'a> {
    /// The response's head, and nothing of its body.
    pub(super) fn head(response: &'a impl HttpResponse) -> Self {
        static NOTHING: Bytes = Bytes::new();
        Self {
            status: response.status(),
            headers: response.headers(),
            extensions: response.extensions(),
            body: &NOTHING,
            trailers: None,
            has_failed: false,
        }
    }

    pub(super) fn buffered<B: Body<Data = Bytes>>(response: &'a Response<Buffered<B>>) -> Self {
        let body = response.body();
        Self {
            body: body.bytes(),
            trailers: body.trailers(),
            has_failed: body.has_failed(),
            ..Self::head(response)
        }
    }
}
