use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::HeaderValue;
use http_body::Body;
use tower_classify::{
    ClassifyLayer, Failure,
    http::{Buffered, HttpClassify, HttpRequest, HttpResponse, WithBody},
};
use tower_layer::Layer;
use tower_service::Service;

use super::{IDEMPOTENCY_KEY, capture::capture, stored::Stored};
use crate::{
    DownstreamKey, IdempotentLayer, Intent, Ledger, ResponseFuture,
    call::{InnerService, LedgerCall},
    config::{Config, IntentOf},
};

impl IdempotentLayer<(), ()> {
    /// The ledger on an HTTP client: hyper-util's, or with the feature `reqwest`, that one.
    ///
    /// The downstream key goes out as `Idempotency-Key`, unless the request has its own. A success
    /// is stored, and replayed with `Idempotent-Replayed: true`. Any other response becomes a
    /// `Failure`, as under `ClassifyLayer::http`.
    ///
    /// Requests are not stored, since they hold credentials. To resend within a call, put
    /// `RetryLayer::http().honours_keys()` inside. For [`Recovery`](crate::Recovery) across calls,
    /// put [`IdempotentLayer::new`] over a service that takes your own request type.
    pub fn http_client<Req: HttpRequest>(
        ledger: Ledger,
        intent: impl Fn(&Req) -> Intent + Send + Sync + 'static,
    ) -> ClientIdempotentLayer<Req> {
        let intent = Arc::new(intent);
        ClientIdempotentLayer { ledger, intent }
    }
}

/// The layer of [`IdempotentLayer::http_client`].
pub struct ClientIdempotentLayer<Req> {
    ledger: Ledger,
    intent: Arc<IntentOf<Req>>,
}

impl<S, Req> Layer<S> for ClientIdempotentLayer<Req> {
    type Service = ClientIdempotent<S, Req>;

    fn layer(&self, inner: S) -> Self::Service {
        let inner = Capture {
            inner: ClassifyLayer::http().layer(inner),
            limit: self.ledger.result_limit(),
        };
        let mut layer = self.clone();
        // The limit is on the body as it came, and `Capture` has seen to that.
        layer.ledger = layer.ledger.max_result_size(usize::MAX);
        ClientIdempotent { inner, layer }
    }
}

/// The service of [`ClientIdempotentLayer`].
pub struct ClientIdempotent<S, Req> {
    inner: Capture<HttpClassify<S>>,
    layer: ClientIdempotentLayer<Req>,
}

impl<S, Req, Res, B> Service<Req> for ClientIdempotent<S, Req>
where
    HttpClassify<S>: Service<Req, Response = Res, Error = Failure, Future: Send + 'static>,
    S: Clone + Send + 'static,
    Req: HttpRequest + Send + 'static,
    Res: WithBody<Buffered<B>, Body = B>,
    B: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
{
    type Response = Res::Output;
    type Error = Failure;
    type Future = ResponseFuture<Res::Output>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let inner = InnerService::take(&mut self.inner);
        let mut config = Config::new(self.layer.ledger.clone(), self.layer.intent.clone());
        config.with_key = Some(Arc::new(put_key));
        config.on_replay = Some(Arc::new(|response: &mut Stored<B>, _| {
            response.mark_replayed()
        }));
        Box::pin(async move {
            let response = LedgerCall::run(&config, request, inner).await?;
            Ok(Res::from_http(response.0))
        })
    }
}

fn put_key(request: &mut impl HttpRequest, key: DownstreamKey) {
    let key = HeaderValue::try_from(key.to_string()).expect("hex digits are a header value");
    request.headers_mut().entry(IDEMPOTENCY_KEY).or_insert(key);
}

/// Gives responses in the form that the ledger stores.
#[derive(Clone)]
struct Capture<S> {
    inner: S,
    limit: usize,
}

impl<S, Req, B> Service<Req> for Capture<S>
where
    S: Service<Req, Response: HttpResponse<Body = B>, Error = Failure, Future: Send + 'static>,
    B: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
{
    type Response = Stored<B>;
    type Error = Failure;
    type Future = ResponseFuture<Stored<B>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let (response, limit) = (self.inner.call(request), self.limit);
        Box::pin(async move {
            let mut response = Stored(response.await?.into_http().map(Buffered::new));
            capture(&mut response.0, limit).await;
            Ok(response)
        })
    }
}

impl<Req> Clone for ClientIdempotentLayer<Req> {
    fn clone(&self) -> Self {
        let (ledger, intent) = (self.ledger.clone(), self.intent.clone());
        Self { ledger, intent }
    }
}

impl<S: Clone, Req> Clone for ClientIdempotent<S, Req> {
    fn clone(&self) -> Self {
        let (inner, layer) = (self.inner.clone(), self.layer.clone());
        Self { inner, layer }
    }
}

impl<Req> fmt::Debug for ClientIdempotentLayer<Req> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientIdempotentLayer")
            .field("ledger", &self.ledger)
            .finish_non_exhaustive()
    }
}

impl<S: fmt::Debug, Req> fmt::Debug for ClientIdempotent<S, Req> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientIdempotent")
            .field("inner", &self.inner.inner)
            .finish_non_exhaustive()
    }
}
