use std::{
    fmt,
    future::ready,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body::Body;
use metrics::SharedString;
use tower_classify::{BoxError, Failure, capacity, http::Buffered};
use tower_layer::Layer;
use tower_service::Service;

use super::ServerFuture;
use crate::{IdempotentLayer, Ledger, call::InnerService};

impl IdempotentLayer<(), ()> {
    /// Gives an HTTP or gRPC server `Idempotency-Key`. Put `RespondLayer` outside it.
    ///
    /// `caller` names whose keys a request's are, from what authentication has established.
    /// Requests that it gives the same name can get each other's responses. The name is only hashed.
    ///
    /// | A request with a known key | Gets |
    /// |---|---|
    /// | whose response is stored, an error too | that response, with `Idempotent-Replayed: true` and no `Set-Cookie` |
    /// | that is still running, or in doubt | 409 |
    /// | whose response was too large or streamed | 409 `RESULT_UNAVAILABLE` |
    /// | with another method, target or body | 422 |
    ///
    /// A response is a stream if it is `text/event-stream` or is still arriving after 250 ms. JSON,
    /// XML and anything of a stated length get 10 s.
    ///
    /// A malformed key gets 400 and an oversized body 413. The key stays free if the handler says
    /// [`NotRun`](super::NotRun), or a layer inside refuses the request. Safe methods, such as
    /// `GET`, pass through. The handler runs to its end even if the client goes away.
    ///
    /// ```
    /// use tower::{ServiceBuilder, ServiceExt};
    /// use tower_classify::{Failure, RespondLayer};
    /// use tower_idempotent::{IdempotentLayer, Ledger};
    /// use tower_state_store::MemoryStore;
    ///
    /// #[derive(Clone)]
    /// struct Account(String);
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let server = ServiceBuilder::new()
    ///     .layer(RespondLayer::http())
    ///     .layer(IdempotentLayer::http(Ledger::new(MemoryStore::new()), |request| {
    ///         request.extensions.get::<Account>().map_or("anonymous", |it| &it.0).to_owned()
    ///     }))
    ///     .service_fn(|_| async { Ok::<_, Failure>(http::Response::new("charged".to_owned())) });
    ///
    /// let charge = http::Request::post("/charges").header("idempotency-key", "8e03978e");
    /// let charge = charge.body("amount=1000".to_owned()).unwrap();
    /// let Ok(_) = server.clone().oneshot(charge.clone()).await;
    /// let Ok(second) = server.oneshot(charge).await;
    /// assert_eq!(second.headers()["idempotent-replayed"], "true");
    /// # }
    /// ```
    pub fn http(
        ledger: Ledger,
        caller: impl Fn(&Parts) -> String + Send + Sync + 'static,
    ) -> ServerIdempotentLayer {
        ServerIdempotentLayer(Arc::new(ServerConfig {
            ledger,
            caller: Arc::new(caller),
            name: "http".into(),
            key_required: false,
            retention: Duration::from_secs(24 * 3600),
            max_request_size: 2 << 20,
        }))
    }

    /// [`http`](Self::http) for a gRPC server, where the key is the metadata `idempotency-key`.
    /// Only unary calls may carry one.
    #[cfg(feature = "grpc")]
    pub fn grpc(
        ledger: Ledger,
        caller: impl Fn(&Parts) -> String + Send + Sync + 'static,
    ) -> ServerIdempotentLayer {
        // Tonic's own limit on a message, and the frame's header.
        Self::http(ledger, caller)
            .named("grpc")
            .max_request_size((4 << 20) + 5)
    }
}

/// The layer of [`IdempotentLayer::http`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerIdempotentLayer(Arc<ServerConfig>);

#[derive(Clone)]
pub(super) struct ServerConfig {
    pub(super) ledger: Ledger,
    pub(super) caller: Arc<dyn Fn(&Parts) -> String + Send + Sync>,
    pub(super) name: SharedString,
    pub(super) retention: Duration,
    pub(super) max_request_size: usize,
    pub(super) key_required: bool,
}

impl ServerIdempotentLayer {
    /// Answers 400 to a request that has no key, unless its method is safe.
    pub fn require_key(mut self) -> Self {
        Arc::make_mut(&mut self.0).key_required = true;
        self
    }

    /// How long a response is replayed. The default is 24 hours.
    ///
    /// # Panics
    ///
    /// If it is under a millisecond.
    pub fn retention(mut self, retention: Duration) -> Self {
        assert!(
            retention.as_millis() > 0,
            "responses must be kept for some time"
        );
        Arc::make_mut(&mut self.0).retention = retention;
        self
    }

    /// The largest body of a keyed request, which is read whole. The default is 2 MiB.
    pub fn max_request_size(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).max_request_size = bytes;
        self
    }

    /// The `tool` of this layer's records and metrics. Layers of different names share no keys.
    pub fn named(mut self, name: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.0).name = Arc::<str>::from(name.as_ref()).into();
        self
    }
}

impl<S> Layer<S> for ServerIdempotentLayer {
    type Service = ServerIdempotent<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let config = self.0.clone();
        ServerIdempotent { inner, config }
    }
}

/// The service of [`ServerIdempotentLayer`].
#[derive(Clone, Debug)]
pub struct ServerIdempotent<S> {
    inner: S,
    config: Arc<ServerConfig>,
}

impl<S, In, Out> Service<Request<In>> for ServerIdempotent<S>
where
    S: Service<Request<Buffered<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    In: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
    Out: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
{
    type Response = Response<Buffered<Out>>;
    type Error = Failure;
    type Future = ServerFuture<Self::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        match self.config.name_of(&head) {
            Ok(None) => {}
            Ok(Some(name)) => {
                let request = (head, Buffered::new(body));
                let inner = InnerService::take(&mut self.inner);
                let work = self.config.clone().serve(inner, name, request);
                return ServerFuture::new(Box::pin(work), true);
            }
            Err(failure) => {
                capacity::release(&mut self.inner);
                return ServerFuture::new(Box::pin(ready(Err(failure))), false);
            }
        }
        let response = self
            .inner
            .call(Request::from_parts(head, Buffered::new(body)));
        let response = async {
            Ok(response
                .await
                .map_err(Failure::from_error)?
                .map(Buffered::new))
        };
        ServerFuture::new(Box::pin(response), false)
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("name", &self.name)
            .field("key_required", &self.key_required)
            .field("retention", &self.retention)
            .finish_non_exhaustive()
    }
}
