//! Which failures from inside the ledger free a key.

use axum::{Json, Router, body::Body, response::IntoResponse, routing::post};
use examples::{
    loopback::{reqwest_builder, serve},
    shop_grpc::{Order, Receipt, Shop, ShopClient, ShopServer},
};
use futures_util::{FutureExt, TryFutureExt};
use http::StatusCode;
use tonic::{
    Status,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_classify::{ClassifyLayer, Failure, RespondLayer};
use tower_idempotent::IdempotentLayer;

use super::{Effects, doubts, is_replay, keyed, keys, ledger, request, send};

#[tokio::test(start_paused = true)]
async fn a_handlers_own_failure_is_believed() {
    for (failure, statuses, doubted) in [
        (Failure::retryable("the pool is empty"), [503, 200, 200], 0),
        (Failure::fatal("not yet verified"), [400, 200, 200], 0),
        (Failure::ambiguous("the bank hung up"), [500, 409, 409], 1),
    ] {
        let (tries, ledger) = (Effects::default(), ledger());
        let counted = tries.clone();
        let handler = async move || match counted.add() {
            1 => Err(failure),
            _ => Ok("done"),
        };
        let app = keyed(
            Router::new().route("/", post(handler)),
            keys(ledger.clone()),
        );
        for status in statuses {
            assert_eq!(send(&app, request()).await.status(), status);
        }
        assert_eq!(
            (tries.count(), doubts(&ledger).await),
            (2 - doubted, doubted)
        );
    }
}

/// Its first try fails: by itself, or in a call to `next`.
struct BusyAtFirst {
    tries: Effects,
    next: Option<ShopClient<Channel>>,
}

#[tonic::async_trait]
impl Shop for BusyAtFirst {
    type WatchStream = futures_util::stream::Empty<Result<Receipt, Status>>;

    async fn refund(&self, _: tonic::Request<Order>) -> Result<tonic::Response<Receipt>, Status> {
        match (self.tries.add(), self.next.clone()) {
            (1, Some(mut next)) => next.refund(Order { id: 7 }).await,
            (1, None) => Err(Failure::retryable("the pool is empty").into()),
            _ => Ok(Receipt::default().into()),
        }
    }

    async fn look_up(&self, _: tonic::Request<Order>) -> Result<tonic::Response<Receipt>, Status> {
        Err(Status::unimplemented(""))
    }

    async fn watch(
        &self,
        _: tonic::Request<Order>,
    ) -> Result<tonic::Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented(""))
    }
}

fn grpc_shop(next: Option<ShopClient<Channel>>) -> (ShopClient<Channel>, Effects) {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let tries = Effects::default();
    let shop = BusyAtFirst {
        tries: tries.clone(),
        next,
    };
    let server = Server::builder()
        .layer(RespondLayer::grpc())
        .layer(IdempotentLayer::grpc(ledger(), |_| "account".into()))
        .add_service(ShopServer::new(shop));
    tokio::spawn(server.serve_with_incoming(incoming));
    (
        ShopClient::new(Endpoint::from_shared(url).unwrap().connect_lazy()),
        tries,
    )
}

#[tokio::test]
async fn so_is_a_grpc_handlers_but_not_a_status_that_it_passes_on() {
    for (next, runs_again) in [(None, true), (Some(grpc_shop(None).0), false)] {
        let (mut shop, tries) = grpc_shop(next);
        for succeeds in [false, runs_again, runs_again] {
            let mut request = tonic::Request::new(Order { id: 7 });
            let key = "key".parse().unwrap();
            request.metadata_mut().insert("idempotency-key", key);
            assert_eq!(shop.refund(request).await.is_ok(), succeeds);
        }
        assert_eq!(tries.count(), 1 + usize::from(runs_again));
    }
}

#[tokio::test]
async fn a_sub_calls_failure_frees_no_key() {
    let mail = Router::new().route("/", post(async || StatusCode::TOO_MANY_REQUESTS));
    let (url, effects) = (serve(mail).await.unwrap(), Effects::default());
    let counted = effects.clone();
    let handler = move || {
        counted.add();
        let client = reqwest_builder().build().unwrap();
        let request = client.post(&url).build().unwrap();
        let response = ClassifyLayer::http().layer(client).oneshot(request);
        response
            .map_ok(|_| http::Response::new(Body::empty()))
            .boxed()
    };
    let in_axum = keyed(
        Router::new().route("/", post(handler.clone())),
        keys(ledger()),
    );
    let bare = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(keys(ledger()))
        .service_fn(move |_| handler());
    for app in [in_axum, Router::new().fallback_service(bare)] {
        for status in [500, 409] {
            assert_eq!(send(&app, request()).await.status(), status);
        }
    }
    assert_eq!(effects.count(), 2);
}

#[tokio::test]
async fn another_servers_refusal_that_is_passed_on_frees_no_key() {
    let refusals = [
        || Failure::retryable("busy").into_response(),
        || StatusCode::UNSUPPORTED_MEDIA_TYPE.into_response(),
    ];
    for refusal in refusals {
        let mail = Router::new().route("/", post(async move || refusal()));
        let (url, effects) = (serve(mail).await.unwrap(), Effects::default());
        let counted = effects.clone();
        let handler = async move || {
            counted.add();
            let client = reqwest_builder().build().unwrap();
            http::Response::<reqwest::Body>::from(client.post(url).send().await.unwrap())
        };
        let app = keyed(Router::new().route("/", post(handler)), keys(ledger()));
        send(&app, request()).await;
        assert!(is_replay(&send(&app, request()).await));
        assert_eq!(effects.count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_content_type_is_mended_runs() {
    let effects = Effects::default();
    let counted = effects.clone();
    let handler = async move |_: Json<serde_json::Value>| counted.add().to_string();
    let app = keyed(Router::new().route("/", post(handler)), keys(ledger()));

    assert_eq!(send(&app, request().method("PUT")).await.status(), 405);
    assert_eq!(send(&app, request()).await.status(), 415);
    for replayed in [false, true] {
        let response = send(&app, request().header("content-type", "application/json")).await;
        assert_eq!((&**response.body(), is_replay(&response)), ("1", replayed));
    }
    assert_eq!(effects.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plain_status_that_can_follow_an_effect_frees_no_key() {
    for status in [400, 401, 404, 408, 429, 500, 503] {
        let effects = Effects::default();
        let counted = effects.clone();
        let handler = async move || {
            counted.add();
            (
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", "1")],
            )
        };
        let app = keyed(Router::new().route("/", post(handler)), keys(ledger()));
        for _ in 0..2 {
            assert_eq!(send(&app, request()).await.status(), status);
        }
        assert_eq!(effects.count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_under_two_layers_is_refused_with_the_reason() {
    let ledger = ledger();
    let once = keyed(
        Router::new().route("/", post(async || ())),
        keys(ledger.clone()),
    );
    let response = send(&keyed(once.clone(), keys(ledger)), request()).await;
    assert!(response.body().contains("two idempotency layers"));
    assert_eq!(send(&once, request()).await.status(), 200);
}
