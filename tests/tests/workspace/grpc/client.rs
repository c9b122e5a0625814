use std::time::Duration;

use examples::shop_grpc::{Order, ShopClient};
use tokio::time::Instant;
use tonic::{
    Code as GrpcCode, Request, Status,
    transport::{Channel, Server},
};
use tower::{Layer, ServiceBuilder};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, Code, Effect, RespondLayer, grpc::classify_status};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::{RetryLayer, http::Http};

use super::shop::{Reply, ScriptedShop, channel_to, listen};
use crate::http::upstream::closed_port;

const MILLISECOND: Duration = Duration::from_millis(1);
const LONG: Duration = Duration::from_secs(60);
const ORDER: Order = Order { id: 7 };

fn retry() -> RetryLayer<Http> {
    let layer = RetryLayer::grpc().backoff(MILLISECOND, MILLISECOND);
    layer.effect_of(|call| match call.path {
        "/shop.Shop/Refund" => Effect::Write,
        _ => Effect::Read,
    })
}

fn start(script: impl Into<Vec<Reply>>) -> (ScriptedShop, Channel) {
    let (shop, (incoming, channel)) = (ScriptedShop::new(script), listen());
    tokio::spawn(Server::builder().serve_with_incoming(shop.service(), incoming));
    (shop, channel)
}

fn unavailable() -> Reply {
    Reply::Fail(Status::unavailable("restarting"))
}

#[tokio::test]
async fn after_unavailable_a_read_is_retried_and_a_write_is_not() {
    let (shop, channel) = start([unavailable(), unavailable(), Reply::Done]);
    let stack = ServiceBuilder::new()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(LONG))
        .layer(retry())
        .layer(BreakerLayer::grpc().per_method())
        .layer(DeadlineLayer::grpc(LONG))
        .service(channel);
    let mut client = ShopClient::new(stack);

    let status = client.refund(ORDER).await.unwrap_err();
    assert_eq!((status.message(), shop.calls().len()), ("restarting", 1));
    assert_eq!(classify_status(status).class(), Class::Ambiguous);

    let read = tokio::spawn(async move { client.look_up(ORDER).await });
    assert_eq!(read.await.unwrap().unwrap().into_inner().text, "done");
    assert_eq!(
        shop.calls()
            .iter()
            .map(|call| call.order)
            .collect::<Vec<_>>(),
        [7, 7, 7]
    );
}

#[tokio::test]
async fn a_write_is_retried_after_a_pushback() {
    let mut busy = Status::unavailable("busy");
    busy.metadata_mut()
        .insert("grpc-retry-pushback-ms", 100.into());
    let (shop, channel) = start([Reply::Fail(busy), Reply::Done]);

    let start = Instant::now();
    ShopClient::new(retry().layer(channel))
        .refund(ORDER)
        .await
        .unwrap();
    assert!(start.elapsed() >= 100 * MILLISECOND);
    assert_eq!(shop.calls().len(), 2);
}

#[tokio::test]
async fn a_stream_is_retried_if_its_trailers_come_before_any_message() {
    let (shop, channel) = start([unavailable(), Reply::Done]);
    let mut stream = ShopClient::new(retry().layer(channel))
        .watch(ORDER)
        .await
        .unwrap()
        .into_inner();
    assert_eq!(stream.message().await.unwrap().unwrap().text, "done");
    assert_eq!(shop.calls().len(), 2);
}

#[tokio::test]
async fn a_message_past_the_replay_limit_is_sent_once() {
    let (shop, channel) = start([unavailable(), Reply::Done]);
    let mut client = ShopClient::new(retry().replay_limit(3).layer(channel));
    assert_eq!(
        client.look_up(ORDER).await.unwrap_err().message(),
        "restarting"
    );
    assert_eq!(
        shop.calls()
            .iter()
            .map(|call| call.order)
            .collect::<Vec<_>>(),
        [7]
    );
}

#[tokio::test]
async fn a_refused_connection_was_not_sent() {
    let (_socket, closed) = closed_port();
    let bare = ShopClient::new(channel_to(closed)).refund(ORDER).await;
    let retried = ShopClient::new(retry().layer(channel_to(closed)))
        .refund(ORDER)
        .await;
    for status in [bare.unwrap_err(), retried.unwrap_err()] {
        assert_eq!(status.code(), GrpcCode::Unavailable);
        assert_eq!(classify_status(status).class(), Class::Retryable);
    }
}

#[tokio::test]
async fn after_tonics_own_timeout_a_read_is_retried_and_a_write_is_in_doubt() {
    let brief = || {
        let mut request = Request::new(ORDER);
        request.set_timeout(1500 * MILLISECOND);
        request
    };
    let (shop, channel) = start([Reply::Hang, Reply::Hang, Reply::Done]);
    let mut client = ShopClient::new(retry().layer(channel));

    let failure = classify_status(client.refund(brief()).await.unwrap_err());
    assert_eq!((failure.class(), shop.calls().len()), (Class::Ambiguous, 1));
    client.look_up(brief()).await.unwrap();
    assert_eq!(shop.calls().len(), 3);
}

#[tokio::test]
async fn doubt_sticks_through_a_later_definite_status() {
    let (_, channel) = start([
        unavailable(),
        Reply::Fail(Status::unauthenticated("expired")),
    ]);
    let stack = (RespondLayer::grpc(), retry().effect(Effect::Idempotent)).layer(channel);
    let status = ShopClient::new(stack).refund(ORDER).await.unwrap_err();
    assert_eq!(status.code(), GrpcCode::Unknown);
    let failure = classify_status(status);
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Unauthorized, Class::Ambiguous)
    );
}

#[tokio::test]
async fn a_reply_too_large_to_decode_leaves_doubt() {
    let (_, channel) = start([Reply::Done]);
    let mut client = ShopClient::new(channel).max_decoding_message_size(1);
    let status = client.refund(ORDER).await.unwrap_err();
    assert_eq!(classify_status(status).class(), Class::Ambiguous);
}

#[tokio::test]
async fn a_hedge_rescues_a_read() {
    let (shop, channel) = start([Reply::Hang, Reply::Done]);
    let mut client = ShopClient::new(retry().hedge_after(20 * MILLISECOND).layer(channel));
    client.look_up(ORDER).await.unwrap();
    assert_eq!(shop.calls().len(), 2);
}

#[tokio::test]
async fn a_stream_that_goes_silent_ends_as_deadline_exceeded() {
    let (_, channel) = start([Reply::Done]);
    let mut client = ShopClient::new(
        DeadlineLayer::grpc(LONG)
            .idle(500 * MILLISECOND)
            .layer(channel),
    );
    let mut stream = client.watch(ORDER).await.unwrap().into_inner();
    stream.message().await.unwrap();
    assert_eq!(
        stream.message().await.unwrap_err().code(),
        GrpcCode::DeadlineExceeded
    );
}
