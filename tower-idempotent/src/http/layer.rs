use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body::Body;
use metrics::SharedString;
use tokio::task::LocalKey;
use tower_classify::{BoxError, Failure, http::Buffered, misuse::CloneService};
use tower_layer::Layer;
use tower_state_store::{StoreError, SwapStatement};

use super::{ServerIdempotent, capture::keep, repeat::Check, tasks::Tasks};
use crate::{IdempotentLayer, Inquiry, Ledger, LedgerError, Verdict};

impl IdempotentLayer<(), ()> {
    /// Gives an HTTP or gRPC server `Idempotency-Key`. Put `RespondLayer` outside it.
    ///
    /// `caller` names whose keys a request's are, from what authentication has established.
    /// Requests that it gives the same name can get each other's responses. The name is only hashed.
    ///
    /// | A request with a known key | Gets |
    /// |---|---|
    /// | whose response is stored, an error too | that response, with `Idempotent-Replayed: true` and no `Set-Cookie` |
    /// | that is still running, or in doubt | 409, with `Retry-After` while that may help |
    /// | whose response was too large or streamed | 409 `RESULT_UNAVAILABLE` |
    /// | with another method, target or body | 422 |
    ///
    /// A response is a stream if it is `text/event-stream` or is still arriving after 250 ms. JSON,
    /// XML and anything of a stated length get 10 s.
    ///
    /// A malformed key gets 400 and an oversized body 413. The key stays free if the handler, or a
    /// layer inside, fails with a `Failure` that is not ambiguous, says [`NotRun`](super::NotRun), or
    /// refuses the request's headers, as with 415. Safe methods, such as `GET`, pass through.
    ///
    /// A keyed handler runs to its end even if the client goes away. For that it moves to a task when
    /// it first waits: see [`finished`](ServerIdempotentLayer::finished) and
    /// [`carry`](ServerIdempotentLayer::carry).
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
            is_grpc: false,
            check: None,
            settling_time: Duration::from_secs(300),
            swap: None,
            tasks: Arc::new(Tasks::new()),
        }))
    }

    /// [`http`](Self::http) for a gRPC server, where the key is the metadata `idempotency-key`.
    /// Only unary calls may carry one.
    #[cfg(feature = "grpc")]
    pub fn grpc(
        ledger: Ledger,
        caller: impl Fn(&Parts) -> String + Send + Sync + 'static,
    ) -> ServerIdempotentLayer {
        let mut layer = Self::http(ledger, caller).named("grpc");
        Arc::make_mut(&mut layer.0).is_grpc = true;
        // Tonic's own limit on a message, and the frame's header.
        layer.max_request_size((4 << 20) + 5)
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
    pub(super) is_grpc: bool,
    pub(super) check: Option<Check>,
    pub(super) settling_time: Duration,
    /// Set where handlers complete their records in their own transactions.
    pub(super) swap: Option<Arc<dyn SwapStatement>>,
    pub(super) tasks: Arc<Tasks>,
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

    /// Declares that all the effects of each route beneath are in one PostgreSQL transaction, in
    /// which its handler uses a [`Completion`](super::Completion).
    ///
    /// No key is then ever in doubt. After a crash, a repeat gets the response if the transaction
    /// had committed, and otherwise runs, once the first owner has been silent for three seconds. A
    /// failure that was not committed leaves the key free.
    ///
    /// # Errors
    ///
    /// If the ledger's store is no `PostgresStore`, or the layer is for gRPC.
    pub fn in_transaction(mut self) -> Result<Self, LedgerError> {
        if self.0.is_grpc {
            let message = "a gRPC handler has no HTTP response to record: use `status_check`";
            return Err(StoreError::Config(message.into()).into());
        }
        Arc::make_mut(&mut self.0).swap = Some(self.0.ledger.swap_statement()?);
        Ok(self)
    }

    /// Asks `check` what happened when a repeat meets a key in doubt.
    ///
    /// It is given the repeat, which has the first request's method, target and body, and the
    /// [`DownstreamKey`](crate::DownstreamKey) that the first handler had in its extensions. The
    /// response of `Applied` is stored and replayed. After `NotApplied` the repeat runs, once the
    /// [settling time](Self::settling_time) is over. Otherwise the repeat gets 409.
    ///
    /// A plain 408 or 5xx from the handler is then a doubt too, and is not replayed.
    pub fn status_check<F, B, E>(
        mut self,
        check: impl Fn(Inquiry<Request<Bytes>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Verdict<Response<B>>, E>> + Send + 'static,
        B: Body<Data = Bytes, Error: Send> + Unpin + Send,
        E: Into<BoxError>,
    {
        let limit = self.0.ledger.result_limit();
        Arc::make_mut(&mut self.0).check = Some(Arc::new(move |inquiry| {
            let verdict = check(inquiry);
            Box::pin(async move {
                let verdict = verdict.await.map_err(Failure::from_error)?;
                Ok(match verdict {
                    Verdict::Applied(response) => {
                        let (_, stored) = keep(response.map(Buffered::new), limit).await;
                        stored.map_or(Verdict::AppliedWithoutResult, Verdict::Applied)
                    }
                    Verdict::AppliedWithoutResult => Verdict::AppliedWithoutResult,
                    Verdict::NotApplied => Verdict::NotApplied,
                    Verdict::Unknown => Verdict::Unknown,
                })
            })
        }));
        self
    }

    /// How long an effect may still land after its handler has ended. A status check's "not applied"
    /// counts only from then. The default is five minutes.
    pub fn settling_time(mut self, time: Duration) -> Self {
        Arc::make_mut(&mut self.0).settling_time = time;
        self
    }

    /// How long a keyed handler may run on after its client has left or timed out. It is then cut
    /// off, and its key is in doubt. The default is ten minutes.
    pub fn run_on_for(mut self, limit: Duration) -> Self {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0).tasks).run_on_for = limit;
        self
    }

    /// Keeps a task-local that is set outside this layer for a keyed handler, which would otherwise
    /// lose it when it moves to a task. The tracing span and the deadline are always kept.
    pub fn carry<T: Clone + Send>(mut self, local: &'static LocalKey<T>) -> Self {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0).tasks).carry(local);
        self
    }

    /// Waits until no keyed handler is running, under this layer or any clone of it.
    ///
    /// A server's graceful shutdown waits only for the requests that still have a client. Await
    /// this after it, under a timeout of your choice, or the other handlers are cut off.
    pub async fn finished(&self) {
        self.0.tasks.finished().await;
    }
}

impl<S: CloneService> Layer<S> for ServerIdempotentLayer {
    type Service = ServerIdempotent<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let config = self.0.clone();
        ServerIdempotent { inner, config }
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig")
            .field("name", &self.name)
            .field("key_required", &self.key_required)
            .field("retention", &self.retention)
            .field("status_check", &self.check.is_some())
            .field("in_transaction", &self.swap.is_some())
            .finish_non_exhaustive()
    }
}
