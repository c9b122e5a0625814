use std::sync::Arc;

use bytes::Bytes;
use http::{Extensions, HeaderMap, HeaderValue, header::CONTENT_LENGTH};
use http_body::Body;
use reqwest::{Request, Response, ResponseBuilderExt, Url};

use super::{Head, HttpRequest, HttpResponse, RedirectWatch, WithBody};
use crate::BoxError;

/// The parts of a URL that reach the server in the request's target.
fn target(url: &Url) -> String {
    let origin = url.origin().ascii_serialization();
    format!("{origin}{}?{}", url.path(), url.query().unwrap_or(""))
}

/// Bytes that keep a token alive for as long as anyone holds them.
struct Watched {
    bytes: reqwest::Body,
    _token: Arc<()>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_bytes().unwrap_or_default()
    }
}

impl HttpRequest for Request {
    fn head(&self) -> Head<'_> {
        Head {
            method: self.method(),
            host: self.url().host_str(),
            port: self.url().port(),
            path: self.url().path(),
            headers: self.headers(),
        }
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    fn watch_redirects(&mut self) -> Option<RedirectWatch> {
        let token = Arc::new(());
        let watched = |bytes| {
            Bytes::from_owner(Watched {
                bytes,
                _token: token.clone(),
            })
        };
        match self.body().map_or(Some(&[][..]), reqwest::Body::as_bytes) {
            None => return Some(RedirectWatch::new(target(self.url()), None)),
            // The header that describes a payload is dropped along with it.
            Some([]) => {
                let zero = HeaderValue::from_maybe_shared(watched("0".into())).ok()?;
                self.headers_mut().insert(CONTENT_LENGTH, zero);
            }
            Some(_) => *self.body_mut() = self.body_mut().take().map(|body| watched(body).into()),
        }
        Some(RedirectWatch::new(target(self.url()), Some(&token)))
    }
}

impl HttpResponse for Response {
    type Body = reqwest::Body;

    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn target(&self) -> Option<String> {
        Some(target(self.url()))
    }

    fn into_http(self) -> http::Response<reqwest::Body> {
        // The conversion drops the URL, and only a builder can make the extension that restores it.
        let mut with_url = http::Response::builder().url(self.url().clone());
        let mut response = http::Response::from(self);
        if let Some(url) = with_url.extensions_mut() {
            response.extensions_mut().extend(std::mem::take(url));
        }
        response
    }
}

impl<B> WithBody<B> for Response
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
{
    type Output = Self;

    fn from_http(response: http::Response<B>) -> Self {
        response.map(reqwest::Body::wrap).into()
    }
}
