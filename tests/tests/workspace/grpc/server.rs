use std::time::Duration;

use examples::shop_grpc::{Order, ShopClient};
use tonic::{Code as GrpcCode, Status, transport::Server};
use tower::Layer;
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, Code, RespondLayer, grpc::classify_status};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_state_store::MemoryStore;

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
    let deadline = DeadlineLayer::grpc(Duration::from_secs(1));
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

#[tokio::test]
async fn a_gated_and_keyed_method_runs_once_and_only_when_approved() {
    let (shop, (incoming, channel)) = (ScriptedShop::new([Reply::Done]), listen());
    let store = MemoryStore::new();
    let approvals = Approvals::new(store.clone());
    let gate = ApprovalLayer::http(approvals.clone(), |_| Action::new("refund", Risk::Review));
    let server = Server::builder().layer((
        RespondLayer::grpc(),
        DeadlineLayer::grpc(Duration::from_secs(60)),
        IdempotentLayer::grpc(Ledger::new(store), |_| "alice".into()),
        gate.wait(Duration::ZERO),
        BreakerLayer::grpc().per_method(),
    ));
    tokio::spawn(server.serve_with_incoming(shop.service(), incoming));
    let mut client = ShopClient::new(channel);
    let mut refund = async || {
        let mut request = tonic::Request::new(ORDER);
        request.metadata_mut().insert("idempotency-key", 1.into());
        client.refund(request).await.map_err(classify_status)
    };

    assert_eq!(refund().await.unwrap_err().code(), Code::ApprovalPending);
    assert!(shop.calls().is_empty());
    let request = &approvals.pending().await.unwrap()[0];
    approvals.approve(request, "reviewer").await.unwrap();
    for _ in 0..2 {
        assert_eq!(refund().await.unwrap().get_ref().text, "done");
    }
    assert_eq!(shop.calls().len(), 1);
    assert!(shop.calls()[0].remaining.is_some());
}
