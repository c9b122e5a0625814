//! Eight calls meet `load_shed` over `concurrency_limit(1)`.

use std::time::Duration;

use axum::{
    Extension, Router,
    body::Body,
    error_handling::HandleErrorLayer,
    http::{Request, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use examples::{
    loopback::serve,
    shop_grpc::{Order, ShopClient},
};
use futures_util::future::join_all;
use tokio::{sync::watch, time::sleep};
use tonic::transport::Server;
use tower::{
    ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer, load_shed::LoadShedLayer,
};
use tower_breaker::BreakerLayer;
use tower_classify::{BoxError, Class, ClassifyLayer, Failure, RespondLayer};
use tower_idempotent::{IdempotentLayer, Intent, Ledger, http::NotRun};
use tower_state_store::MemoryStore;

use super::{Effects, client};
use crate::grpc::shop::{Reply, ScriptedShop, listen};

async fn until(holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came to hold");
}

#[tokio::test(start_paused = true)]
async fn a_shed_write_leaves_no_doubt_and_opens_no_circuit() {
    let effects = Effects::default();
    let books = effects.clone();
    let stack = ServiceBuilder::new()
        .layer(IdempotentLayer::new(
            Ledger::new(MemoryStore::new()),
            |order: &u32| Intent::new("refund").identity(order).forever(),
        ))
        .layer(BreakerLayer::new())
        .load_shed()
        .concurrency_limit(1)
        .service_fn(move |_: u32| {
            books.add();
            async {
                sleep(Duration::from_secs(1)).await;
                Ok::<_, BoxError>(())
            }
        });

    let results = join_all((0..8).map(|order| stack.clone().oneshot(order))).await;
    let shed: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert_eq!((shed.len(), effects.count()), (7, 1));
    assert!(shed.iter().all(|it| it.class() == Class::Retryable));

    for order in 0..8 {
        stack.clone().oneshot(order).await.unwrap();
    }
    assert_eq!(effects.count(), 8);
}

#[tokio::test]
async fn axum_answers_a_shed_request_with_503_and_opens_no_circuit() {
    let (effects, (release, released)) = (Effects::default(), watch::channel(false));
    let books = effects.clone();
    let handler = async move || {
        books.add();
        released.clone().wait_for(|it| *it).await.unwrap();
    };
    let shed = (LoadShedLayer::new(), GlobalConcurrencyLimitLayer::new(1));
    // One breaker meets the shed request as an error, and the other as a response.
    let inner = (RespondLayer::http(), BreakerLayer::http(), shed);
    let outer = (RespondLayer::http(), BreakerLayer::http());
    let app = Router::new()
        .route("/", post(handler))
        .layer(inner)
        .layer(outer);
    let url = serve(app).await.unwrap();

    let first = tokio::spawn(client().post(&url).send());
    until(|| effects.count() == 1).await;
    for _ in 0..7 {
        let shed = client().post(&url).send().await.unwrap();
        assert_eq!(shed.status(), 503);
        assert_eq!(shed.headers()["tower-failure-code"], "UNAVAILABLE");
        let failure = Failure::from_status(shed.status(), shed.headers()).unwrap();
        assert_eq!(failure.class(), Class::Retryable);
    }
    release.send(true).unwrap();
    assert_eq!(first.await.unwrap().unwrap().status(), 200);
    assert_eq!(client().post(&url).send().await.unwrap().status(), 200);
    assert_eq!(effects.count(), 2);
}

#[tokio::test]
async fn tonic_answers_a_shed_request_as_it_does_without_our_layers() {
    for with_layers in [false, true] {
        let (shop, (incoming, channel)) = (ScriptedShop::new([Reply::Hang]), listen());
        if with_layers {
            let shed = (LoadShedLayer::new(), GlobalConcurrencyLimitLayer::new(1));
            let server =
                Server::builder().layer((RespondLayer::grpc(), BreakerLayer::grpc(), shed));
            tokio::spawn(server.serve_with_incoming(shop.service(), incoming));
        } else {
            let server = Server::builder()
                .load_shed(true)
                .concurrency_limit_per_connection(1);
            tokio::spawn(server.serve_with_incoming(shop.service(), incoming));
        }
        let mut first = ShopClient::new(channel.clone());
        tokio::spawn(async move { first.refund(Order { id: 0 }).await });
        until(|| shop.calls().len() == 1).await;

        let layers = ServiceBuilder::new().layer((RespondLayer::grpc(), ClassifyLayer::grpc()));
        let mut ours = ShopClient::new(layers.service(channel.clone()));
        let mut plain = ShopClient::new(channel);
        for id in 1..8 {
            for answer in [
                plain.refund(Order { id }).await,
                ours.refund(Order { id }).await,
            ] {
                let status = answer.unwrap_err();
                assert_eq!(Failure::from(status).class(), Class::Retryable);
            }
            let status = plain.refund(Order { id }).await.unwrap_err();
            assert_eq!(status.code(), tonic::Code::ResourceExhausted);
        }
        assert_eq!(shop.calls().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_shed_inside_the_ledger_frees_its_key_if_the_server_says_so() {
    let answers: [fn(BoxError) -> Response; 2] = [
        |error| Failure::from(error).only_request().into_response(),
        |_| (StatusCode::SERVICE_UNAVAILABLE, Extension(NotRun), ()).into_response(),
    ];
    for answer in answers {
        let effects = Effects::default();
        let books = effects.clone();
        let handler = async move || {
            books.add();
            sleep(Duration::from_secs(1)).await;
        };
        let app = Router::new().route("/", post(handler)).layer((
            RespondLayer::http(),
            IdempotentLayer::http(Ledger::new(MemoryStore::new()), |_| "alice".into()),
            HandleErrorLayer::new(move |error| std::future::ready(answer(error))),
            LoadShedLayer::new(),
            GlobalConcurrencyLimitLayer::new(1),
        ));
        let send = async |key: &str| {
            let request = Request::post("/").header("idempotency-key", key);
            let Ok(response) = app
                .clone()
                .oneshot(request.body(Body::empty()).unwrap())
                .await;
            response.status().as_u16()
        };
        assert_eq!(join_all([send("a"), send("b")]).await, [200, 503]);
        assert_eq!((send("b").await, effects.count()), (200, 2));
    }
}
