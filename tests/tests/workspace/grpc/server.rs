use std::time::Duration;

use examples::shop_grpc::{Order, ShopClient};
use tonic::{Code as GrpcCode, Status, transport::Server};
use tower::Layer;
use tower_breaker::BreakerLayer;
use tower_classify::{Class, Code, RespondLayer, grpc::classify_status};
use tower_deadline::DeadlineLayer;

use super::shop::{Reply, ScriptedShop, listen};

const ORDER: Order = Order { id: 7 };

#[tokio::test]
async fn a_handler_inherits_its_clients_deadline() {
    let (shop, (incoming, channel)) = (ScriptedShop::new([Reply::Done]), listen());
    let server =
        Server::builder().layer((RespondLayer::grpc(), DeadlineLayer::grpc(Duration::MAX)));
    tokio::spawn(server.serve_with_incoming(shop.service(), incoming));

    let limit = Duration::from_secs(60);
    ShopClient::new(channel.clone())
        .refund(ORDER)
        .await
        .unwrap();
    ShopClient::new(DeadlineLayer::grpc(limit).layer(channel))
        .refund(ORDER)
        .await
        .unwrap();
    assert_eq!(shop.calls()[0].remaining, None);
    assert!((limit / 2..=limit).contains(&shop.calls()[1].remaining.unwrap()));
}

#[tokio::test]
async fn a_handler_or_a_stream_that_hangs_is_deadline_exceeded() {
    let (shop, (incoming, channel)) = (ScriptedShop::new([Reply::Hang, Reply::Done]), listen());
    let deadline = DeadlineLayer::grpc(Duration::from_millis(100));
    let server = Server::builder().layer((RespondLayer::grpc(), deadline));
    tokio::spawn(server.serve_with_incoming(shop.service(), incoming));
    let mut client = ShopClient::new(channel);

    let unary = client.refund(ORDER).await.unwrap_err();
    let mut stream = client.watch(ORDER).await.unwrap().into_inner();
    let streamed = async {
        stream.message().await?;
        stream.message().await
    };
    for status in [unary, streamed.await.unwrap_err()] {
        assert_eq!(status.code(), GrpcCode::DeadlineExceeded);
        assert_eq!(classify_status(status).class(), Class::Ambiguous);
    }
}

#[tokio::test]
async fn with_a_circuit_for_each_method_a_healthy_one_stays_up() {
    let broken = Reply::Fail(Status::internal("the disk is full"));
    let shop = ScriptedShop::new([broken.clone(), broken, Reply::Done]);
    let (incoming, channel) = listen();
    let breaker = BreakerLayer::grpc().consecutive_failures(2).per_method();
    let server = Server::builder().layer((RespondLayer::grpc(), breaker));
    tokio::spawn(server.serve_with_incoming(shop.service(), incoming));
    let mut client = ShopClient::new(channel);

    for _ in 0..2 {
        assert_eq!(
            client.refund(ORDER).await.unwrap_err().code(),
            GrpcCode::Internal
        );
    }
    let refusal = client.refund(ORDER).await.unwrap_err();
    assert_eq!(refusal.code(), GrpcCode::Unavailable);
    assert_eq!(classify_status(refusal).code(), Code::CircuitOpen);
    client.look_up(ORDER).await.unwrap();
    assert_eq!(shop.calls().len(), 3);
}
