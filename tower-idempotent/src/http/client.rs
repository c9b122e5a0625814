use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body::Body;
use tower_classify::{
    ClassifyLayer, Failure,
    http::{Buffered, HttpClassify, HttpRequest, HttpResponse, WithBody},
    misuse::CloneService,
};
use tower_layer::Layer;
use tower_service::Service;

use super::{capture::capture, resend::Outgoing, stored::Stored};
use crate::{
    IdempotentLayer, Intent, Ledger, ResponseFuture,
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
    /// To resend within a call, put `RetryLayer::http().honours_keys()` inside. To let a later call
    /// find out what became of one that gave up, add [`honours_keys`](ClientIdempotentLayer::honours_keys)
    /// here too. Requests are not stored, since they hold credentials.
    pub fn http_client<Req: HttpRequest>(
        ledger: Ledger,
        intent: impl Fn(&Req) -> Intent + Send + Sync + 'static,
    ) -> ClientIdempotentLayer<Req> {
        ClientIdempotentLayer {
            ledger,
            intent: Arc::new(intent),
            key_lifetime: None,
        }
    }
}

/// The layer of [`IdempotentLayer::http_client`].
pub struct ClientIdempotentLayer<Req> {
    ledger: Ledger,
    intent: Arc<IntentOf<Req>>,
    key_lifetime: Option<Duration>,
}

impl<Req> ClientIdempotentLayer<Req> {
    /// Declares that the server honours `Idempotency-Key` for 24 hours.
    ///
    /// A call that meets a doubt then sends its own request under the first one's key, if it has the
    /// same method, host and path, and so gets the response that the server has stored.
    #[must_use]
    pub fn honours_keys(self) -> Self {
        self.honours_keys_for(Duration::from_hours(24))
    }

    /// As [`honours_keys`](Self::honours_keys), for a server that keeps keys for `key_lifetime`.
    #[must_use]
    pub fn honours_keys_for(mut self, key_lifetime: Duration) -> Self {
        self.key_lifetime = Some(key_lifetime);
        self
    }
}

impl<S: CloneService, Req> Layer<S> for ClientIdempotentLayer<Req> {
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
        let intent = (self.layer.intent)(&request);
        let intent = Arc::new(move |_: &Outgoing<Req>| intent.clone());
        let mut config = Config::new(self.layer.ledger.clone(), intent);
        config.with_key = Some(Arc::new(Outgoing::put_key));
        config.recovery = self.layer.key_lifetime.map(Outgoing::recovery);
        config.on_replay = Some(Arc::new(|response: &mut Stored<B>, _| {
            response.mark_replayed()
        }));
        Box::pin(async move {
            let response = LedgerCall::run(&config, Outgoing::new(request), inner).await?;
            Ok(Res::from_http(response.0))
        })
    }
}

/// Gives responses in the form that the ledger stores.
#[derive(Clone)]
struct Capture<S> {
    inner: S,
    limit: usize,
}

impl<S, Req, B> Service<Outgoing<Req>> for Capture<S>
where
    Req: HttpRequest,
    S: Service<Req, Response: HttpResponse<Body = B>, Error = Failure, Future: Send + 'static>,
    B: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
{
    type Response = Stored<B>;
    type Error = Failure;
    type Future = ResponseFuture<Stored<B>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Outgoing<Req>) -> Self::Future {
        let response = request.take().map(|request| self.inner.call(request));
        let limit = self.limit;
        Box::pin(async move {
            // Only if an operator has said meanwhile that this very call did not happen.
            let response =
                response.ok_or_else(|| Failure::retryable("the request must be made again"))?;
            let mut response = Stored(response.await?.into_http().map(Buffered::new));
            capture(&mut response.0, limit).await;
            Ok(response)
        })
    }
}

impl<Req> Clone for ClientIdempotentLayer<Req> {
    fn clone(&self) -> Self {
        Self {
            ledger: self.ledger.clone(),
            intent: self.intent.clone(),
            key_lifetime: self.key_lifetime,
        }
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
            .field("key_lifetime", &self.key_lifetime)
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
