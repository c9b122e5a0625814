//! A tonic handler that writes, and then fails.

use std::{sync::Arc, time::Duration};

use examples::shop_grpc::{Order, Receipt, Shop, ShopClient, ShopServer};
use futures_util::{FutureExt, future::BoxFuture, stream::BoxStream};
use tonic::{
    Request, Response, Status,
    transport::{Channel, Server},
};
use tower::ServiceBuilder;
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code, Failure, RespondLayer};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_retry_jitter::RetryLayer;
use tower_state_store::MemoryStore;

use super::Effects;
use crate::{
    grpc::shop::{Reply, ScriptedShop, channel_to, listen},
    http::upstream::closed_port,
};

const ORDER: Order = Order { id: 7 };

type Answer = Result<Response<Receipt>, Status>;

#[derive(Clone)]
struct Front {
    writes: Effects,
    then: Arc<dyn Fn() -> BoxFuture<'static, Answer> + Send + Sync>,
}

impl Front {
    fn new<F: Future<Output = Answer> + Send + 'static>(
        then: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let (writes, then) = (Effects::default(), Arc::new(move || then().boxed()));
        Self { writes, then }
    }

    fn serve(&self, with_layer: bool) -> Channel {
        let ((incoming, channel), shop) = (listen(), ShopServer::new(self.clone()));
        if with_layer {
            let server = Server::builder().layer(RespondLayer::grpc());
            tokio::spawn(server.serve_with_incoming(shop, incoming));
        } else {
            tokio::spawn(Server::builder().serve_with_incoming(shop, incoming));
        }
        channel
    }
}

#[tonic::async_trait]
impl Shop for Front {
    type WatchStream = BoxStream<'static, Result<Receipt, Status>>;

    async fn refund(&self, _: Request<Order>) -> Answer {
        self.writes.add();
        (self.then)().await
    }

    async fn look_up(&self, _: Request<Order>) -> Answer {
        Err(Status::unimplemented(""))
    }

    async fn watch(&self, _: Request<Order>) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented(""))
    }
}

/// A call through the documented client stack.
fn refund(channel: Channel) -> BoxFuture<'static, Answer> {
    let stack = ServiceBuilder::new()
        .layer(RespondLayer::grpc())
        .layer(DeadlineLayer::grpc(Duration::from_secs(30)))
        .layer(RetryLayer::grpc().max_attempts(2))
        .layer(BreakerLayer::grpc())
        .service(channel);
    let stack = tower::util::BoxCloneSyncService::new(stack);
    async move { ShopClient::new(stack).refund(ORDER).await }.boxed()
}

/// What the front's client concludes, and how often the front wrote.
async fn outcome(front: Front, with_layer: bool) -> (Code, Class, usize) {
    let failure = Failure::from(refund(front.serve(with_layer)).await.unwrap_err());
    (failure.code(), failure.class(), front.writes.count())
}

fn backend(status: Status) -> Channel {
    let (shop, (incoming, channel)) = (ScriptedShop::new([Reply::Fail(status)]), listen());
    tokio::spawn(Server::builder().serve_with_incoming(shop.service(), incoming));
    channel
}

#[tokio::test]
async fn a_sub_call_through_our_stack_leaves_doubt_whatever_layers_the_server_has() {
    let (_held, dead) = closed_port();
    for with_layer in [false, true] {
        for (channel, code) in [
            (channel_to(dead), Code::Unavailable),
            (backend(Status::not_found("")), Code::NotFound),
            (
                backend(Failure::new(Code::RateLimited, "").into()),
                Code::RateLimited,
            ),
        ] {
            let direct = Failure::from(refund(channel.clone()).await.unwrap_err());
            assert_eq!((direct.code(), direct.class()), (code, code.class()));

            let again = channel.clone();
            let as_status = Front::new(move || refund(again.clone()));
            let as_failure = Front::new(move || {
                refund(channel.clone()).map(|answer| Ok(answer.map_err(Failure::from)?))
            });
            for front in [as_status, as_failure] {
                assert_eq!(
                    outcome(front, with_layer).await,
                    (code, Class::Ambiguous, 1)
                );
            }
        }
    }
}

#[tokio::test]
async fn the_servers_layer_knows_a_sub_calls_status_from_any_client() {
    for (status, code) in [
        (Status::not_found(""), Code::NotFound),
        (Failure::retryable("").into(), Code::Unavailable),
    ] {
        let (sent, shop) = (status.code(), ShopClient::new(backend(status)));
        let front = Front::new(move || {
            let mut shop = shop.clone();
            async move { shop.refund(ORDER).await }
        });
        assert_eq!(
            outcome(front.clone(), true).await,
            (code, Class::Ambiguous, 1)
        );

        let plain = ShopClient::new(front.serve(true)).refund(ORDER).await;
        let status = plain.unwrap_err();
        assert_eq!(status.code(), sent);
        assert!(!status.metadata().contains_key("grpc-retry-pushback-ms"));
    }
}

#[tokio::test]
async fn a_handler_is_believed_of_its_own_failure_and_of_its_only_request() {
    let (_held, dead) = closed_port();
    for with_layer in [false, true] {
        let own = Front::new(async || Err(Status::not_found("no such order")));
        assert_eq!(
            outcome(own, with_layer).await,
            (Code::NotFound, Class::Fatal, 1)
        );

        let busy = Front::new(async || Err(Failure::retryable("busy"))?);
        let only = Front::new(move || {
            let answer = refund(channel_to(dead));
            answer.map(|it| Ok(it.map_err(|status| Failure::from(status).only_request())?))
        });
        for front in [busy, only] {
            let retried = (Code::Unavailable, Class::Retryable, 2);
            assert_eq!(outcome(front, with_layer).await, retried);
        }
    }
}

#[tokio::test]
async fn a_sub_calls_status_does_not_free_a_key() {
    let (_held, dead) = closed_port();
    let (front, (incoming, channel)) = (Front::new(move || refund(channel_to(dead))), listen());
    let ledger = IdempotentLayer::grpc(Ledger::new(MemoryStore::new()), |_| "alice".into());
    let server = Server::builder().layer((RespondLayer::grpc(), ledger));
    tokio::spawn(server.serve_with_incoming(ShopServer::new(front.clone()), incoming));

    for _ in 0..2 {
        let mut request = Request::new(ORDER);
        request.metadata_mut().insert("idempotency-key", 1.into());
        let status = ShopClient::new(channel.clone()).refund(request).await;
        assert_eq!(Failure::from(status.unwrap_err()).class(), Class::Ambiguous);
    }
    assert_eq!(front.writes.count(), 1);
}

#[tokio::test]
async fn a_bare_resource_exhausted_is_in_doubt_unless_it_is_declared() {
    let front = || Front::new(async || Err(Status::resource_exhausted("the reply is too large")));
    assert_eq!(
        outcome(front(), false).await,
        (Code::RateLimited, Class::Ambiguous, 1)
    );

    let front = front();
    let stack = ServiceBuilder::new()
        .layer(RespondLayer::grpc())
        .layer(RetryLayer::grpc())
        .layer(ClassifyLayer::grpc().definite(|answer| {
            answer
                .headers
                .get("grpc-status")
                .is_some_and(|code| code == "8")
        }))
        .service(front.serve(false));
    let status = ShopClient::new(stack).refund(ORDER).await.unwrap_err();
    assert_eq!(Failure::from(status).class(), Class::Retryable);
    assert_eq!(front.writes.count(), 3);
}
