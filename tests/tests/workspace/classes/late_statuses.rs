//! A gRPC status that comes well after the headers of its reply.

use std::{sync::Arc, time::Duration};

use examples::shop_grpc::{Order, Receipt, Shop, ShopClient, ShopServer};
use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::time::sleep;
use tonic::{
    Request, Response, Status,
    body::Body,
    transport::{Channel, Server},
};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use tower_breaker::{BreakerLayer, State};
use tower_classify::{Class, Code, Effect, Failure, RespondLayer};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_retry_jitter::RetryLayer;
use tower_state_store::MemoryStore;

use super::Effects;
use crate::grpc::shop::listen;

const ORDER: Order = Order { id: 7 };

type Receipts = BoxStream<'static, Result<Receipt, Status>>;
type Stack =
    BoxCloneSyncService<http::Request<Body>, http::Response<Body>, std::convert::Infallible>;

/// Each method writes, and then does what `then` makes of the write's number, from 1.
#[derive(Clone)]
struct Writer {
    writes: Effects,
    then: Arc<dyn Fn(usize) -> BoxFuture<'static, Result<Receipts, Status>> + Send + Sync>,
}

impl Writer {
    fn new<F: Future<Output = Result<Receipts, Status>> + Send + 'static>(
        then: impl Fn(usize) -> F + Send + Sync + 'static,
    ) -> Self {
        let (writes, then) = (Effects::default(), Arc::new(move |n| then(n).boxed()));
        Self { writes, then }
    }

    fn serve(&self) -> Channel {
        let (incoming, channel) = listen();
        let keys = IdempotentLayer::grpc(Ledger::new(MemoryStore::new()), |_| "alice".into());
        let server = Server::builder().layer((RespondLayer::grpc(), keys));
        tokio::spawn(server.serve_with_incoming(ShopServer::new(self.clone()), incoming));
        channel
    }

    fn serve_bare(&self) -> Channel {
        let ((incoming, channel), shop) = (listen(), ShopServer::new(self.clone()));
        tokio::spawn(Server::builder().serve_with_incoming(shop, incoming));
        channel
    }
}

#[tonic::async_trait]
impl Shop for Writer {
    type WatchStream = Receipts;

    async fn watch(&self, _: Request<Order>) -> Result<Response<Receipts>, Status> {
        self.writes.add();
        (self.then)(self.writes.count()).await.map(Response::new)
    }

    async fn refund(&self, request: Request<Order>) -> Result<Response<Receipt>, Status> {
        self.watch(request).await?;
        Ok(Response::new(Receipt::default()))
    }

    async fn look_up(&self, _: Request<Order>) -> Result<Response<Receipt>, Status> {
        Err(Status::unimplemented(""))
    }
}

fn late(item: Result<Receipt, Status>) -> Receipts {
    stream::once(sleep(Duration::from_millis(30)).map(|()| item)).boxed()
}

fn busy() -> Status {
    Failure::retryable("busy").into()
}

/// The documented client stack.
fn client(channel: Channel, effect: Effect) -> ShopClient<Stack> {
    let stack = ServiceBuilder::new()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(Duration::from_secs(30)))
        .layer(RetryLayer::grpc().effect_of(move |_| effect))
        .layer(BreakerLayer::grpc())
        .service(channel);
    let stack = stack.map_response(|response| response.map(Body::new));
    ShopClient::new(BoxCloneSyncService::new(stack))
}

fn read_all(mut client: ShopClient<Stack>) -> BoxFuture<'static, Result<(), Status>> {
    Box::pin(async move {
        let mut receipts = client.watch(ORDER).await?.into_inner();
        while receipts.message().await?.is_some() {}
        Ok(())
    })
}

fn meaning<T: std::fmt::Debug>(result: Result<T, Status>) -> (Code, Class) {
    let failure = Failure::from(result.unwrap_err());
    (failure.code(), failure.class())
}

#[tokio::test]
async fn a_sub_calls_late_status_leaves_doubt_and_frees_no_key() {
    let backend = Writer::new(async |_| Ok(late(Err(busy()))));
    let direct = read_all(client(backend.serve(), Effect::Write)).await;
    assert_eq!(meaning(direct), (Code::Unavailable, Class::Retryable));

    // Either the backend's layer seals the status, or that of the handler's client.
    let (ours, bare) = (backend.serve(), backend.serve_bare());
    let with_a_plain_client = Writer::new(move |_| {
        let mut shop = ShopClient::new(ours.clone());
        async move {
            shop.watch(ORDER).await?.into_inner().message().await?;
            Ok(stream::empty().boxed())
        }
    });
    let with_our_client = Writer::new(move |_| {
        let read = read_all(client(bare.clone(), Effect::Write));
        read.map(|read| read.map(|()| stream::empty().boxed()))
    });
    for front in [with_a_plain_client, with_our_client] {
        let mut shop = client(front.serve(), Effect::Write);
        let unkeyed = shop.refund(ORDER).await;
        assert_eq!(meaning(unkeyed), (Code::Unavailable, Class::Ambiguous));
        for _ in 0..2 {
            let mut request = Request::new(ORDER);
            request.metadata_mut().insert("idempotency-key", 1.into());
            assert_eq!(meaning(shop.refund(request).await).1, Class::Ambiguous);
        }
        assert_eq!(front.writes.count(), 2);
    }
}

#[tokio::test]
async fn a_stream_is_believed_of_its_own_status_and_not_of_a_sub_calls() {
    let missing = Writer::new(async |_| Err(Status::not_found("")));
    for backend in [missing.serve(), missing.serve_bare()] {
        let front = Writer::new(move |_| {
            let mut shop = ShopClient::new(backend.clone());
            let receipt = async move { Ok(shop.refund(ORDER).await?.into_inner()) };
            async { Ok(stream::once(receipt).boxed()) }
        });
        let read = read_all(client(front.serve(), Effect::Write)).await;
        assert_eq!(meaning(read), (Code::NotFound, Class::Ambiguous));
    }
    let own = Writer::new(async |_| Ok(late(Err(Status::not_found("")))));
    let read = read_all(client(own.serve(), Effect::Write)).await;
    assert_eq!(meaning(read), (Code::NotFound, Class::Fatal));
}

#[tokio::test]
async fn an_io_error_that_a_handler_returns_leaves_doubt() {
    fn read() -> Result<Receipt, Status> {
        std::fs::read(tempfile::tempdir()?.path().join("absent"))?;
        Ok(Receipt::default())
    }
    let at_once = Writer::new(async |_| read().map(|it| late(Ok(it))));
    for front in [at_once, Writer::new(async |_| Ok(late(read())))] {
        let read = read_all(client(front.serve(), Effect::Write)).await;
        assert_eq!(meaning(read), (Code::NotFound, Class::Ambiguous));
    }
}

#[tokio::test]
async fn a_late_status_keeps_the_doubt_of_an_earlier_attempt() {
    let shop = Writer::new(async |attempt| match attempt {
        1 => Err(Status::unavailable("the reply was lost")),
        _ => Ok(late(Err(Status::unauthenticated("")))),
    });
    let read = read_all(client(shop.serve_bare(), Effect::Idempotent)).await;
    assert_eq!(meaning(read), (Code::Unauthorized, Class::Ambiguous));
    assert_eq!(shop.writes.count(), 2);
}

#[tokio::test]
async fn a_status_after_a_message_leaves_doubt() {
    let rest = || late(Err(busy()));
    let at_once = Writer::new(move |_| async move {
        Ok(stream::iter([Ok(Receipt::default())]).chain(rest()).boxed())
    });
    let later =
        Writer::new(move |_| async move { Ok(late(Ok(Receipt::default())).chain(rest()).boxed()) });
    for shop in [at_once, later] {
        let read = read_all(client(shop.serve_bare(), Effect::Write)).await;
        assert_eq!(meaning(read), (Code::Unavailable, Class::Ambiguous));
    }
}

#[tokio::test]
async fn the_breaker_counts_a_call_at_its_first_message_or_its_status() {
    let shop = Writer::new(async |call| match call {
        5 => Ok(late(Ok(Receipt::default()))),
        _ if call % 2 == 0 => Ok(late(Err(Status::internal("")))),
        _ => Err(Status::internal("")),
    });
    let shop_client = client(shop.serve_bare(), Effect::Write);
    for _ in 0..24 {
        let _ = read_all(shop_client.clone()).await;
    }
    assert_eq!(shop.writes.count(), 10);
}

#[tokio::test]
async fn a_silent_stream_is_handed_on_at_once_and_as_a_probe_closes_the_circuit() {
    let shop = Writer::new(async |call| match call {
        2 => Err(Status::internal("")),
        _ => Ok(stream::pending().boxed()),
    });
    let breaker = BreakerLayer::grpc()
        .consecutive_failures(1)
        .slow_call(Duration::ZERO)
        .cooldown(Duration::ZERO);
    let stack = ServiceBuilder::new().layer(breaker.clone());
    let mut client = ShopClient::new(stack.service(shop.serve_bare()));

    drop(client.watch(ORDER).await.unwrap());
    assert_eq!(breaker.circuit().state(), State::Closed);
    client.watch(ORDER).await.unwrap_err();
    assert_eq!(breaker.circuit().state(), State::HalfOpen);
    let _open = client.watch(ORDER).await.unwrap();
    assert_eq!(breaker.circuit().state(), State::Closed);
}
