use bytes::Bytes;
use http::{Extensions, HeaderMap};
use http_body::Body;
use reqwest::{Request, Response, ResponseBuilderExt, Url};

use super::{Head, HttpRequest, HttpResponse, WithBody};
use crate::BoxError;

/// The parts of a URL that reach the server in the request's target.
fn target(url: &Url) -> String {
    let origin = url.origin().ascii_serialization();
    format!("{origin}{}?{}", url.path(), url.query().unwrap_or(""))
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

    fn redirectable_url(&self) -> Option<String> {
        Some(target(self.url()))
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

    fn was_redirected_from(&self, url: &str) -> bool {
        target(self.url()) != url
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
