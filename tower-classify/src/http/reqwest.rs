use std::{
    mem,
    sync::Arc,
    task::{Context, Waker},
};

use bytes::Bytes;
use http::{
    Extensions, HeaderMap, HeaderValue, Method, StatusCode, Version,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
};
use http_body::Body;
use reqwest::{Request, Response, ResponseBuilderExt, Url};

use super::{
    Buffered, Head, HttpRequest, HttpResponse, RedirectWatch, Target, WithBody,
    protocol::ERROR_BODY, provider,
};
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

    #[inline]
    fn method(&self) -> &Method {
        self.method()
    }

    #[inline]
    fn headers(&self) -> &HeaderMap {
        self.headers()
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

    #[inline]
    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    #[inline]
    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    #[inline]
    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn target(&self) -> Option<Target> {
        Some(target(self.url()))
    }

    fn arrived_body(&self) -> Option<&Bytes> {
        let Arrived(bytes) = self.extensions().get()?;
        // A layer may have put another body in its place since.
        (self.content_length() == Some(bytes.len() as u64)).then_some(bytes)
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

    /// A short error usually comes with its head. It then needs no wrapper, and a classifier above
    /// can read it without taking the response apart again.
    fn wrap_body(
        self,
        wrap: impl FnOnce(reqwest::Body) -> B,
        note: impl Clone + Send + Sync + 'static,
    ) -> Self {
        let (mut head, body) = self.into_http().into_parts();
        let body = match provider::may_refine(head.status) {
            true => read_if_arrived(body),
            false => Err(body),
        };
        let body = match body {
            Ok(bytes) => {
                head.extensions.insert(Arrived(bytes.clone()));
                reqwest::Body::from(bytes)
            }
            Err(body) => reqwest::Body::wrap(wrap(body)),
        };
        let mut response = Self::from(http::Response::from_parts(head, body));
        // By now the URL has left the extensions, so their table need not grow.
        response.extensions_mut().insert(note);
        response
    }
}

/// The extension that holds a copy of a body which is all in memory.
#[derive(Clone)]
struct Arrived(Bytes);

/// All of a short body, or else a body that yields all that this one would have.
fn read_if_arrived(body: reqwest::Body) -> Result<Bytes, reqwest::Body> {
    let mut body = Buffered::new(body);
    let _ = body.poll_fill(&mut Context::from_waker(Waker::noop()), ERROR_BODY.bytes);
    match body.is_whole() && body.trailers().is_none() {
        true => Ok(body.bytes().clone()),
        false => Err(reqwest::Body::wrap(body)),
    }
}
