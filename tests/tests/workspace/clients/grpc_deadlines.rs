//! tonic's client and server over a pipe in memory, so that the paused clock gives exact times.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use examples::shop_grpc::{Order, Receipt, Shop, ShopClient, ShopServer};
use futures_util::{Stream, StreamExt, stream, stream::BoxStream};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{DuplexStream, duplex},
    time::{Instant, sleep},
};
use tonic::{
    Code as GrpcCode, Request, Response, Status,
    transport::{Channel, Endpoint, Server},
};
use tower::{Layer, ServiceBuilder, buffer::BufferLayer, service_fn};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, RespondLayer, grpc::classify_status, http::Head};
use tower_deadline::{DeadlineLayer, http::Limits, remaining, scope};
use tower_retry_jitter::RetryLayer;

const SECOND: Duration = Duration::from_secs(1);
const HALF_SECOND: Duration = Duration::from_millis(500);
const ORDER: Order = Order { id: 7 };

/// Answers a look-up at once, never a refund, and a watch with a receipt every 20 s for as many
/// times as the order's id says. It notes the time that each call was given.
#[derive(Clone, Default)]
struct SlowShop(Arc<Mutex<Vec<Option<Duration>>>>);

impl SlowShop {
    fn told(&self) -> Vec<Option<Duration>> {
        self.0.lock().unwrap().clone()
    }
}

#[tonic::async_trait]
impl Shop for SlowShop {
    type WatchStream = BoxStream<'static, Result<Receipt, Status>>;

    async fn look_up(&self, _: Request<Order>) -> Result<Response<Receipt>, Status> {
        self.0.lock().unwrap().push(remaining());
        Ok(Response::new(Receipt::default()))
    }

    async fn refund(&self, _: Request<Order>) -> Result<Response<Receipt>, Status> {
        std::future::pending().await
    }

    async fn watch(&self, order: Request<Order>) -> Result<Response<Self::WatchStream>, Status> {
        self.0.lock().unwrap().push(remaining());
        let receipts = stream::iter(0..order.get_ref().id).then(async |_| {
            sleep(20 * SECOND).await;
            Ok(Receipt::default())
        });
        Ok(Response::new(receipts.chain(stream::pending()).boxed()))
    }
}

fn pipe() -> (impl Stream<Item = io::Result<DuplexStream>>, Channel) {
    let (client, server) = duplex(64 * 1024);
    let mut client = Some(TokioIo::new(client));
    let connect = service_fn(move |_| std::future::ready(client.take().ok_or("connected twice")));
    let channel = Endpoint::from_static("http://localhost").connect_with_connector_lazy(connect);
    (stream::iter([Ok(server)]).chain(stream::pending()), channel)
}

/// Serves behind the documented stack.
fn serve(limit: Duration, limits: fn(&Head<'_>) -> Option<Limits>) -> (SlowShop, Channel) {
    let (shop, (incoming, channel)) = (SlowShop::default(), pipe());
    let server = Server::builder()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(limit).limits_of(limits))
        .layer(BreakerLayer::grpc().per_method());
    tokio::spawn(server.serve_with_incoming(ShopServer::new(shop.clone()), incoming));
    (shop, channel)
}

fn streams(call: &Head<'_>) -> Option<Limits> {
    (call.path == "/shop.Shop/Watch").then_some(Limits::new(3600 * SECOND).idle(30 * SECOND))
}

/// The documented stack.
macro_rules! client {
    ($channel:expr, $limits:expr) => {
        ServiceBuilder::new()
            .layer(RespondLayer::grpc())
            .layer(DeadlineLayer::grpc(30 * SECOND).limits_of($limits))
            .layer(RetryLayer::grpc())
            .layer(BreakerLayer::grpc())
            .layer(DeadlineLayer::grpc(10 * SECOND).limits_of($limits))
            .service($channel)
    };
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_opens_at_once() {
    let (_, channel) = serve(30 * SECOND, |_| None);
    let start = Instant::now();
    let mut client = ShopClient::new(client!(channel, |_| None));
    client.watch(ORDER).await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
}

/// Holds a transport to 10 s for a unary call, and to 30 s of silence in a stream.
macro_rules! assert_limits_by_method {
    ($transport:expr) => {
        let (mut client, start) = (ShopClient::new($transport), Instant::now());
        let mut stream = client.watch(ORDER).await.unwrap().into_inner();

        let unary = client.refund(ORDER).await.unwrap_err();
        assert_eq!(unary.code(), GrpcCode::DeadlineExceeded);
        assert_eq!(start.elapsed(), 10 * SECOND);

        for _ in 0..ORDER.id {
            stream.message().await.unwrap().unwrap();
        }
        let silent = stream.message().await.unwrap_err();
        assert_eq!(silent.code(), GrpcCode::DeadlineExceeded);
        assert_eq!(start.elapsed(), (7 * 20 + 30) * SECOND);
    };
}

#[tokio::test(start_paused = true)]
async fn one_channel_carries_quick_calls_and_long_streams() {
    let (shop, channel) = serve(Duration::MAX, |_| None);
    assert_limits_by_method!(client!(channel, streams));
    assert_eq!(shop.told(), [Some(3600 * SECOND)]);
}

#[tokio::test(start_paused = true)]
async fn one_server_carries_quick_calls_and_long_streams() {
    let (_, channel) = serve(10 * SECOND, streams);
    assert_limits_by_method!(channel);
}

fn with_timeout(timeout: Duration) -> Request<Order> {
    let mut request = Request::new(ORDER);
    request.set_timeout(timeout);
    request
}

#[tokio::test(start_paused = true)]
async fn a_client_s_timeout_shortens_a_method_s_limit() {
    let (shop, channel) = serve(10 * SECOND, streams);
    let mut client = ShopClient::new(channel);
    client.watch(with_timeout(60 * SECOND)).await.unwrap();
    assert_eq!(shop.told(), [Some(60 * SECOND)]);
}

#[tokio::test(start_paused = true)]
async fn the_server_is_told_the_caller_s_time_through_a_buffer() {
    /// Each way in which a caller can have half a second.
    macro_rules! call_through {
        ($stack:expr) => {
            let stack = $stack;
            let mut client = ShopClient::new(stack.clone());
            let call = client.look_up(ORDER);
            scope(Instant::now() + HALF_SECOND, call).await.unwrap();
            client.look_up(with_timeout(HALF_SECOND)).await.unwrap();
            let mut client = ShopClient::new(DeadlineLayer::new(HALF_SECOND).layer(stack.clone()));
            client.look_up(ORDER).await.unwrap();
            let mut client = ShopClient::new(DeadlineLayer::grpc(HALF_SECOND).layer(stack));
            client.look_up(ORDER).await.unwrap();
        };
    }
    let (shop, channel) = serve(Duration::MAX, |_| None);
    let (buffer, deadline) = (BufferLayer::new(8), DeadlineLayer::grpc(10 * SECOND));
    call_through!((&buffer, &deadline).layer(channel.clone()));
    call_through!((&buffer, BreakerLayer::grpc(), &deadline).layer(channel.clone()));
    call_through!((&deadline, &buffer).layer(channel.clone()));
    call_through!(buffer.layer(client!(channel, |_| None)));
    assert_eq!(shop.told(), [Some(HALF_SECOND); 16]);
}

#[tokio::test(start_paused = true)]
async fn time_in_a_buffer_s_queue_is_not_promised_to_the_server() {
    let (shop, channel) = serve(Duration::MAX, |_| None);
    let stack = ServiceBuilder::new()
        .buffer(8)
        .rate_limit(1, SECOND)
        .layer(DeadlineLayer::grpc(10 * SECOND))
        .service(channel);
    let mut client = ShopClient::new(stack);
    let mut call = async |time| scope(Instant::now() + time, client.look_up(ORDER)).await;

    call(3 * SECOND).await.unwrap();
    call(3 * SECOND).await.unwrap();
    let expired = call(HALF_SECOND).await.unwrap_err();
    assert_eq!(classify_status(expired).class(), Class::Retryable);
    assert_eq!(shop.told(), [Some(3 * SECOND), Some(2 * SECOND)]);
}
