use std::{mem, sync::Arc};

use bytes::Bytes;
use http::{
    Extensions, HeaderMap, HeaderValue, StatusCode, Version,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
};
use http_body::Body;
use reqwest::{Request, Response, ResponseBuilderExt, Url};

use super::{Head, HttpRequest, HttpResponse, RedirectWatch, Target, WithBody};
use crate::BoxError;

fn target(url: &Url) -> Target {
    let origin = (url.scheme(), url.host_str().unwrap_or(""), url.port());
    Target::new(origin, url.path(), url.query())
}

/// Bytes that keep a token alive for as long as anyone holds them. They hold on to the original,
/// which may keep the token of a layer further out.
struct Watched<T> {
    original: T,
    bytes: fn(&T) -> &[u8],
    _token: Arc<()>,
}

impl<T> AsRef<[u8]> for Watched<T> {
    fn as_ref(&self) -> &[u8] {
        (self.bytes)(&self.original)
    }
}

fn watched<T: Send + 'static>(original: T, bytes: fn(&T) -> &[u8], token: &Arc<()>) -> Bytes {
    Bytes::from_owner(Watched {
        original,
        bytes,
        _token: token.clone(),
    })
}

/// Watches the header that frames an empty or streamed payload, with the value that hyper would
/// give it. A redirect drops it along with the payload, and HTTP/2 keeps it in no table.
fn watch_framing(request: &mut Request, token: &Arc<()>) -> Option<()> {
    let stated = |name| Some((request.headers().get(&name)?.clone(), name));
    let length = request.body().map_or(Some(0), |it| it.size_hint().exact());
    let chunked = (HeaderValue::from_static("chunked"), TRANSFER_ENCODING);
    let (value, name) = stated(CONTENT_LENGTH)
        .or_else(|| stated(TRANSFER_ENCODING))
        .or_else(|| Some((length?.into(), CONTENT_LENGTH)))
        // hyper leaves it out of HTTP/2, but nothing does so for HTTP/3.
        .or((request.version() != Version::HTTP_3).then_some(chunked))?;
    let value = HeaderValue::from_maybe_shared(watched(value, HeaderValue::as_bytes, token));
    request.headers_mut().insert(name, value.ok()?);
    Some(())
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
        let in_memory = |body: &mut reqwest::Body| body.as_bytes().is_some_and(|it| !it.is_empty());
        if let Some(body) = self.body_mut().take_if(in_memory) {
            let bytes = watched(body, |body| body.as_bytes().unwrap_or_default(), &token);
            *self.body_mut() = Some(bytes.into());
        } else {
            // If nothing can keep the token, the watch presumes a redirect.
            watch_framing(self, &token);
        }
        Some(RedirectWatch::new(target(self.url()), Some(&token)))
    }
}

impl HttpResponse for Response {
    type Body = reqwest::Body;

    const HIDES_BODY: bool = true;

    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn target(&self) -> Option<Target> {
        Some(target(self.url()))
    }

    fn into_http(mut self) -> http::Response<reqwest::Body> {
        // The conversion drops the URL, and only a builder can add the extension that restores it.
        let mut builder = http::Response::builder();
        swap_extensions(&mut self, &mut builder);
        builder = builder.url(self.url().clone());
        swap_extensions(&mut self, &mut builder);
        self.into()
    }
}

fn swap_extensions(response: &mut Response, builder: &mut http::response::Builder) {
    if let Some(extensions) = builder.extensions_mut() {
        mem::swap(response.extensions_mut(), extensions);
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

    fn hand_on(self, _: impl FnOnce(reqwest::Body) -> B) -> Self {
        self
    }
}
