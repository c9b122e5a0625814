use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;

use super::{RedirectWatch, Target};
use crate::Effect;

/// All of a request but its body, whichever library it belongs to.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Head<'a> {
    /// The method.
    pub method: &'a Method,
    /// The host, if the request's target names one.
    pub host: Option<&'a str>,
    /// The port, if the request's target names one.
    pub port: Option<u16>,
    /// The path, without the query. In gRPC it is `/package.Service/Method`.
    pub path: &'a str,
    /// The headers, or the metadata of a gRPC call.
    pub headers: &'a HeaderMap,
}

impl Head<'_> {
    /// What repeating the request would do, by its method alone.
    pub fn effect(&self) -> Effect {
        effect_of(self.method)
    }

    /// Whether the request carries an `Idempotency-Key`.
    pub fn is_keyed(&self) -> bool {
        is_keyed(self.headers)
    }
}

/// [`Head::effect`], for a caller that needs no more of the head, whose URL would have to be parsed.
#[inline]
pub fn effect_of(method: &Method) -> Effect {
    if method.is_safe() {
        Effect::Read
    } else if method.is_idempotent() {
        Effect::Idempotent
    } else {
        Effect::Write
    }
}

pub(super) fn is_keyed(headers: &HeaderMap) -> bool {
    find(headers, "idempotency-key").is_some_and(|key| !key.is_empty())
}

/// `name` is in lower case. Most headers are absent, and a scan finds that sooner than a look-up,
/// which first hashes the name.
#[inline]
pub fn find<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a HeaderValue> {
    let mut all = headers.iter();
    all.find_map(|(key, value)| (key.as_str() == name).then_some(value))
}

impl std::fmt::Debug for Head<'_> {
    // The headers hold credentials, and the path may hold arguments.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Head")
            .field("method", &self.method)
            .field("host", &self.host)
            .finish_non_exhaustive()
    }
}

/// A request that the HTTP presets take: [`http::Request`], or with the feature `reqwest`, its own.
#[diagnostic::on_unimplemented(note = "`reqwest::Request` needs the feature `reqwest`")]
pub trait HttpRequest {
    /// All of it but the body.
    fn head(&self) -> Head<'_>;

    /// Its method.
    fn method(&self) -> &Method {
        self.head().method
    }

    /// Its headers.
    fn headers(&self) -> &HeaderMap {
        self.head().headers
    }

    /// Its headers, to change.
    fn headers_mut(&mut self) -> &mut HeaderMap;

    /// Starts a watch, if a redirect that the client follows by itself can be seen.
    fn watch_redirects(&mut self) -> Option<RedirectWatch> {
        None
    }
}

impl<B> HttpRequest for Request<B> {
    fn head(&self) -> Head<'_> {
        Head {
            method: self.method(),
            host: self.uri().host(),
            port: self.uri().port_u16(),
            path: self.uri().path(),
            headers: self.headers(),
        }
    }

    fn method(&self) -> &Method {
        self.method()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }

    #[cfg(feature = "reqwest")]
    fn watch_redirects(&mut self) -> Option<RedirectWatch> {
        Some(RedirectWatch::new(target(self.uri())?, None))
    }
}

/// The parts of a URI that reach the server, if it is absolute.
#[cfg(feature = "reqwest")]
fn target(uri: &http::Uri) -> Option<Target> {
    let origin = (uri.scheme_str()?, uri.authority()?.as_str(), None);
    Some(Target::new(origin, uri.path(), uri.query()))
}

/// A response that the HTTP presets read: [`http::Response`], or with the feature `reqwest`, its own.
#[diagnostic::on_unimplemented(note = "`reqwest::Response` needs the feature `reqwest`")]
pub trait HttpResponse {
    /// Its body.
    type Body: Body<Data = Bytes>;

    /// Whether its type hides that of its body. A layer with nothing to add to such a response need
    /// not take it apart, which allocates.
    const HIDES_BODY: bool = false;

    /// Its status.
    fn status(&self) -> StatusCode;

    /// Its headers.
    fn headers(&self) -> &HeaderMap;

    /// Its extensions.
    fn extensions(&self) -> &http::Extensions;

    /// Its extensions, to change.
    fn extensions_mut(&mut self) -> &mut http::Extensions;

    /// Where it came from, for a [`RedirectWatch`].
    fn target(&self) -> Option<Target> {
        None
    }

    /// All of its body, if [`WithBody::wrap_body`] has found that there.
    #[doc(hidden)]
    fn arrived_body(&self) -> Option<&Bytes> {
        None
    }

    /// Takes it apart, in such a way that [`WithBody::from_http`] loses nothing.
    fn into_http(self) -> Response<Self::Body>;
}

/// A response that can be put together again around a body of type `B`.
pub trait WithBody<B>: HttpResponse {
    /// The same library's response, with that body.
    type Output;

    /// Undoes [`HttpResponse::into_http`].
    fn from_http(response: Response<B>) -> Self::Output;

    /// Hands it on as it is. `wrap` only gives the body its type, so it may never be called.
    fn hand_on(self, wrap: impl FnOnce(Self::Body) -> B) -> Self::Output
    where
        Self: Sized,
    {
        Self::from_http(self.into_http().map(wrap))
    }

    /// Puts `wrap` around a body that may keep its reader waiting, and leaves `note` among the
    /// extensions. It is for a response that [hides its body](HttpResponse::HIDES_BODY).
    #[doc(hidden)]
    fn wrap_body(
        mut self,
        wrap: impl FnOnce(Self::Body) -> B,
        note: impl Clone + Send + Sync + 'static,
    ) -> Self::Output
    where
        Self: Sized,
    {
        self.extensions_mut().insert(note);
        Self::from_http(self.into_http().map(wrap))
    }
}

impl<B: Body<Data = Bytes>> HttpResponse for Response<B> {
    type Body = B;

    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions(&self) -> &http::Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut http::Extensions {
        self.extensions_mut()
    }

    /// reqwest and tower-http's redirect middleware both leave this extension.
    #[cfg(feature = "reqwest")]
    fn target(&self) -> Option<Target> {
        let last: &tower_http::follow_redirect::RequestUri = self.extensions().get()?;
        target(&last.0)
    }

    fn into_http(self) -> Self {
        self
    }
}

impl<A: Body<Data = Bytes>, B> WithBody<B> for Response<A> {
    type Output = Response<B>;

    fn from_http(response: Response<B>) -> Response<B> {
        response
    }
}
