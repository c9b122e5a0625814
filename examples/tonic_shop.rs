//! A tonic server and its client. The deadline crosses the wire, a read is retried, and a refund
//! waits for a person.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use examples::shop_grpc::{Order, Receipt, Shop, ShopClient, ShopServer};
use futures_util::stream;
use prost::Message;
use tonic::{
    Request, Response, Status,
    transport::{Endpoint, Server, server::TcpIncoming},
};
use tower::ServiceBuilder;
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::{Code, Effect, RespondLayer, grpc::classify_status};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;
use tower_state_store::MemoryStore;

const REFUND: &str = "/shop.Shop/Refund";

static LOOK_UPS: AtomicUsize = AtomicUsize::new(0);
static REFUNDS: AtomicUsize = AtomicUsize::new(0);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);

    let approvals = Approvals::new(MemoryStore::new());
    let gate = ApprovalLayer::http(approvals.clone(), |call| match call.uri.path() {
        REFUND => Action::new("issue_refund", Risk::Review),
        _ => Action::new("read", Risk::Auto),
    })
    .show_body(|_, message| Some(Order::decode(message).ok()?.id.into()))
    .wait(Duration::ZERO);

    let server = Server::builder()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(Duration::from_secs(60)))
        .layer(gate)
        .layer(BreakerLayer::grpc().per_method())
        .add_service(ShopServer::new(FlakyShop));
    tokio::spawn(server.serve_with_incoming(incoming));

    let channel = ServiceBuilder::new()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(Duration::from_secs(30)))
        .layer(RetryLayer::grpc().effect_of(|call| match call.path {
            "/shop.Shop/LookUp" => Effect::Read,
            _ => Effect::Write,
        }))
        .layer(BreakerLayer::grpc())
        .layer(DeadlineLayer::grpc(Duration::from_secs(10)))
        .service(Endpoint::from_shared(url)?.connect_lazy());
    let mut shop = ShopClient::new(channel);

    let receipt = shop.look_up(Order { id: 7 }).await?.into_inner();
    println!("A read is retried past UNAVAILABLE: {}", receipt.text);
    assert_eq!(LOOK_UPS.load(SeqCst), 2);

    let pending = classify_status(shop.refund(Order { id: 7 }).await.unwrap_err());
    println!("A refund waits for a person:\n  {pending}");
    assert_eq!(
        (pending.code(), REFUNDS.load(SeqCst)),
        (Code::ApprovalPending, 0)
    );

    for request in approvals.pending().await? {
        approvals.approve(&request, "scripted reviewer").await?;
    }
    let receipt = shop.refund(Order { id: 7 }).await?.into_inner();
    println!("Once approved, the same call runs: {}", receipt.text);
    assert_eq!(REFUNDS.load(SeqCst), 1);
    Ok(())
}

struct FlakyShop;

#[tonic::async_trait]
impl Shop for FlakyShop {
    type WatchStream = stream::Empty<Result<Receipt, Status>>;

    async fn look_up(&self, _: Request<Order>) -> Result<Response<Receipt>, Status> {
        if LOOK_UPS.fetch_add(1, SeqCst) == 0 {
            return Err(Status::unavailable("restarting"));
        }
        let left = tower_deadline::remaining().unwrap_or_default();
        let text = format!("shipped (the handler had {left:.0?} of its client's time)");
        Ok(Response::new(Receipt { text }))
    }

    async fn refund(&self, order: Request<Order>) -> Result<Response<Receipt>, Status> {
        REFUNDS.fetch_add(1, SeqCst);
        let text = format!("refunded order {}", order.get_ref().id);
        Ok(Response::new(Receipt { text }))
    }

    async fn watch(&self, _: Request<Order>) -> Result<Response<Self::WatchStream>, Status> {
        Ok(Response::new(stream::empty()))
    }
}
