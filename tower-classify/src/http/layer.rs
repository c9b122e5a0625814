use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower_layer::Layer;
use tower_service::Service;

use super::{
    Buffered, ErrorResponse, HttpClassifyFuture, HttpRequest, HttpResponse, WithBody,
    declared::Declaration,
    future::RequestFacts,
    message::{effect_of, is_keyed},
    protocol::Protocol,
    redirect,
};
use crate::{BoxError, ClassifyLayer, Effect, Failure};

impl ClassifyLayer<()> {
    /// Turns an HTTP client's error responses and transport errors into classified failures.
    ///
    /// It reads the status, `Retry-After` and its kin, and up to 16 KiB of an error's body. The
    /// response is the failure's source, as an [`ErrorResponse`].
    ///
    /// ```
    /// use tower::{ServiceBuilder, ServiceExt};
    /// use tower_classify::{Class, ClassifyLayer, Failure};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// # let client = tower::service_fn(|_: http::Request<String>| async {
    /// #     Ok::<_, Failure>(http::Response::new(String::from("<h1>Please log in</h1>")))
    /// # });
    /// let client = ServiceBuilder::new()
    ///     .layer(ClassifyLayer::http().content_type("application/json"))
    ///     .service(client);
    ///
    /// let login_page = client.oneshot(http::Request::default()).await.unwrap_err();
    /// assert_eq!(login_page.class(), Class::Ambiguous);
    /// # }
    /// ```
    pub fn http() -> HttpClassifyLayer {
        HttpClassifyLayer::new(Protocol::Http)
    }

    /// Turns the statuses and transport errors of a tonic `Channel` into classified failures.
    ///
    /// A status in the trailers is seen if it arrives with the headers. For one that ends a stream
    /// later, there is [`classify_status`](crate::grpc::classify_status). After a message, that
    /// status is ambiguous.
    #[cfg(feature = "grpc")]
    pub fn grpc() -> HttpClassifyLayer {
        HttpClassifyLayer::new(Protocol::Grpc)
    }
}

/// The layer of [`ClassifyLayer::http`] and its gRPC twin. It goes innermost.
#[derive(Clone, Debug)]
pub struct HttpClassifyLayer {
    pub(super) protocol: Protocol,
    pub(super) content_types: Option<Arc<[String]>>,
    pub(super) passes_responses: bool,
    pub(super) declaration: Option<Declaration>,
    follows_redirects: bool,
    #[cfg(feature = "grpc")]
    pub(super) trailers_wait: std::time::Duration,
}

impl HttpClassifyLayer {
    fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            content_types: None,
            passes_responses: false,
            declaration: None,
            follows_redirects: true,
            #[cfg(feature = "grpc")]
            trailers_wait: std::time::Duration::ZERO,
        }
    }

    /// Fails a success whose content is not of this media type, such as a login page in place of
    /// JSON, with `INVALID_RESULT`. Call it again to allow a further type.
    #[must_use]
    pub fn content_type(mut self, media_type: impl Into<String>) -> Self {
        let known = self.content_types.as_deref().unwrap_or_default();
        self.content_types = Some(known.iter().cloned().chain([media_type.into()]).collect());
        self
    }

    /// Hands error responses on as they came, each with its [`Failure`] among its extensions.
    #[must_use]
    pub fn pass_responses(mut self) -> Self {
        self.passes_responses = true;
        self
    }

    /// Declares more answers to mean that nothing happened, for a service that you know.
    ///
    /// `is_definite` is asked about each answer that would leave doubt. The layers above take this
    /// one's word, so it goes beneath them all. Doubt stays after a redirect, and where the server
    /// itself states it.
    ///
    /// ```
    /// # use tower_classify::ClassifyLayer;
    /// // No proxy lies in between, and this service says 503 only before it begins.
    /// let classify = ClassifyLayer::http().definite(|answer| answer.status == 503);
    /// ```
    #[must_use]
    pub fn definite(
        mut self,
        is_definite: impl Fn(&ErrorResponse) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.declaration = Some(Declaration(Arc::new(is_definite)));
        self
    }

    /// Declares that the `reqwest::Client` was built with `redirect(Policy::none())`.
    ///
    /// reqwest reports a refused connection in the same way before a request and after it was
    /// carried out and redirected. So without this, that error is ambiguous for all but reads.
    #[must_use]
    pub fn no_redirects(mut self) -> Self {
        self.follows_redirects = false;
        self
    }

    /// Holds a gRPC reply back for up to `limit`, until its first message or its status comes.
    ///
    /// This is for a server that sends its headers before it knows whether the call will fail. A
    /// stream that begins in silence opens that much later, so by default there is no wait.
    #[cfg(feature = "grpc")]
    #[must_use]
    pub fn wait_for_trailers(mut self, limit: std::time::Duration) -> Self {
        self.trailers_wait = limit;
        self
    }
}

impl<S> Layer<S> for HttpClassifyLayer {
    type Service = HttpClassify<S>;

    fn layer(&self, inner: S) -> HttpClassify<S> {
        if matches!(self.protocol, Protocol::Http) {
            crate::misuse::warn_over_grpc::<S>(
                "a layer's `http()` preset takes every gRPC status for a success: use its `grpc()`",
            );
        }
        HttpClassify {
            inner,
            hides_redirects: redirect::is_middleware_in::<S>(),
            rules: self.clone(),
        }
    }
}

/// The service of [`HttpClassifyLayer`].
#[derive(Clone, Debug)]
pub struct HttpClassify<S> {
    inner: S,
    hides_redirects: bool,
    rules: HttpClassifyLayer,
}

impl<S, Request, B> Service<Request> for HttpClassify<S>
where
    Request: HttpRequest,
    S: Service<Request>,
    S::Response: HttpResponse<Body = B> + WithBody<Buffered<B>>,
    S::Error: Into<BoxError>,
    B: http_body::Body<Data = bytes::Bytes> + Unpin,
{
    type Response = <S::Response as WithBody<Buffered<B>>>::Output;
    type Error = Failure;
    type Future = HttpClassifyFuture<S::Future, B>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    #[inline(always)]
    fn call(&mut self, mut request: Request) -> Self::Future {
        let has_effect = effect_of(request.method()) != Effect::Read;
        let redirectable = self.rules.follows_redirects && has_effect;
        let facts = RequestFacts {
            keyed: is_keyed(request.headers()),
            redirectable,
            hides_redirects: self.hides_redirects && has_effect,
            redirects: redirectable.then(|| request.watch_redirects()).flatten(),
        };
        HttpClassifyFuture::new(self.inner.call(request), self.rules.clone(), facts)
    }
}
