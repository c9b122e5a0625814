//! `Idempotency-Key` over real sockets: axum, tonic and reqwest.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, extract::State, routing::post};
use examples::{
    loopback::{reqwest_builder, serve},
    shop_grpc::{Order, Receipt, Shop, ShopClient, ShopServer},
};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::{Code, RespondLayer};
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_retry_jitter::RetryLayer;
use tower_state_store::MemoryStore;

/// Counts the calls to a handler, which each wait for a permit.
struct Till {
    charges: AtomicUsize,
    go: Semaphore,
}

fn ledger() -> Ledger {
    Ledger::new(MemoryStore::new())
}

fn charges(permits: usize) -> (Router, Arc<Till>) {
    let till = Arc::new(Till {
        charges: AtomicUsize::new(0),
        go: Semaphore::new(permits),
    });
    let charge = |State(till): State<Arc<Till>>, body: String| async move {
        let number = till.charges.fetch_add(1, SeqCst) + 1;
        drop(till.go.acquire().await);
        format!("charge {number} of {body}")
    };
    let layers = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(IdempotentLayer::http(ledger(), |_| "account".into()));
    let router = Router::new().route("/charges", post(charge)).layer(layers);
    (router.with_state(till.clone()), till)
}

fn charge(client: &reqwest::Client, url: &str) -> reqwest::RequestBuilder {
    client
        .post(format!("{url}/charges"))
        .header("idempotency-key", "key")
        .body("10")
}

#[tokio::test]
async fn fifty_connections_with_one_key_run_the_handler_once() {
    let (router, till) = charges(0);
    let (url, client) = (
        serve(router).await.unwrap(),
        reqwest_builder().build().unwrap(),
    );

    let mut responses = stream::iter(0..50)
        .map(|_| charge(&client, &url).send())
        .buffer_unordered(50);
    for _ in 0..49 {
        assert_eq!(responses.next().await.unwrap().unwrap().status(), 409);
    }
    till.go.add_permits(1);
    let replay = async { charge(&client, &url).send().await };
    for response in [responses.next().await.unwrap(), replay.await] {
        assert_eq!(response.unwrap().text().await.unwrap(), "charge 1 of 10");
    }
    assert_eq!(till.charges.load(SeqCst), 1);
}

#[tokio::test]
async fn a_client_that_hung_up_gets_the_response_when_it_comes_back() {
    let (router, till) = charges(0);
    let (url, client) = (
        serve(router).await.unwrap(),
        reqwest_builder().build().unwrap(),
    );
    let pause = || tokio::time::sleep(Duration::from_millis(50));

    let first = tokio::spawn(charge(&client, &url).send());
    while till.charges.load(SeqCst) == 0 && !first.is_finished() {
        pause().await;
    }
    first.abort();
    pause().await;
    till.go.add_permits(1);

    let patient = ServiceBuilder::new()
        .layer(RetryLayer::http().honours_keys().max_attempts(10))
        .service(client.clone());
    let response = patient
        .oneshot(charge(&client, &url).build().unwrap())
        .await
        .unwrap();
    assert_eq!(response.text().await.unwrap(), "charge 1 of 10");
}

#[tokio::test]
async fn a_nested_router_compares_the_whole_path() {
    let url = serve(Router::new().nest("/{account}", charges(1).0))
        .await
        .unwrap();
    let client = reqwest_builder().build().unwrap();
    for (account, status) in [("a", 200), ("b", 422)] {
        let response = charge(&client, &format!("{url}/{account}")).send().await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_client_sends_its_key_and_replays_the_response() {
    let keys = Arc::<Mutex<Vec<_>>>::default();
    let seen = keys.clone();
    let refund = move |headers: HeaderMap| async move {
        let mut seen = seen.lock();
        seen.push(headers["idempotency-key"].clone());
        let status = [400, 502, 201, 502, 502, 502][seen.len() - 1];
        (StatusCode::from_u16(status).unwrap(), "refunded")
    };
    let url = serve(Router::new().route("/{order}", post(refund)))
        .await
        .unwrap();

    let client = reqwest_builder().build().unwrap();
    let refunds = ServiceBuilder::new()
        .layer(IdempotentLayer::http_client(
            ledger(),
            |request: &reqwest::Request| {
                Intent::new("refund")
                    .forever()
                    .identity(request.url().path())
            },
        ))
        .layer(RetryLayer::http().honours_keys())
        .service(client.clone());
    let refund = |order| {
        refunds
            .clone()
            .oneshot(client.post(format!("{url}/{order}")).build().unwrap())
    };

    refund(7).await.unwrap_err();
    for replayed in [false, true] {
        let response = refund(7).await.unwrap();
        assert_eq!(
            response.headers().contains_key("idempotent-replayed"),
            replayed
        );
        assert_eq!(
            (response.status().as_u16(), &*response.text().await.unwrap()),
            (201, "refunded")
        );
    }
    refund(8).await.unwrap_err();
    assert_eq!(refund(8).await.unwrap_err().code(), Code::InProgress);

    let keys = keys.lock();
    assert_eq!(keys.len(), 6);
    assert!(keys[0] != keys[1] && keys[1] == keys[2] && keys[2] != keys[3]);
}

#[derive(Default)]
struct Refunds(AtomicUsize);

#[tonic::async_trait]
impl Shop for Refunds {
    type WatchStream = stream::Empty<Result<Receipt, Status>>;

    async fn refund(&self, order: Request<Order>) -> Result<Response<Receipt>, Status> {
        let text = format!("refund {}", self.0.fetch_add(1, SeqCst) + 1);
        match order.get_ref().id {
            0 => Err(Status::not_found(text)),
            _ => Ok(Response::new(Receipt { text })),
        }
    }

    async fn look_up(&self, _: Request<Order>) -> Result<Response<Receipt>, Status> {
        Ok(Response::new(Receipt {
            text: self.0.load(SeqCst).to_string(),
        }))
    }

    async fn watch(&self, _: Request<Order>) -> Result<Response<Self::WatchStream>, Status> {
        Ok(Response::new(stream::empty()))
    }
}

#[tokio::test]
async fn unary_grpc_replays_results_and_statuses() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let server = Server::builder()
        .layer(RespondLayer::grpc())
        .layer(IdempotentLayer::grpc(ledger(), |_| "account".into()))
        .add_service(ShopServer::new(Refunds::default()));
    tokio::spawn(server.serve_with_incoming(incoming));

    let channel = tonic::transport::Endpoint::from_shared(url)
        .unwrap()
        .connect_lazy();
    let mut shop = ShopClient::new(channel);
    let keyed = |key: &str, id| {
        let mut request = Request::new(Order { id });
        request
            .metadata_mut()
            .insert("idempotency-key", key.parse().unwrap());
        request
    };
    for replayed in [false, true] {
        let response = shop.refund(keyed("a", 7)).await.unwrap();
        assert_eq!(
            response.metadata().contains_key("idempotent-replayed"),
            replayed
        );
        assert_eq!(response.get_ref().text, "refund 1");
        assert_eq!(
            shop.refund(keyed("b", 0)).await.unwrap_err().message(),
            "refund 2"
        );
    }
    let conflict = shop.refund(keyed("a", 8)).await.unwrap_err();
    assert_eq!(conflict.code(), tonic::Code::FailedPrecondition);
    assert_eq!(
        shop.look_up(Order { id: 7 }).await.unwrap().get_ref().text,
        "2"
    );
}

#[tokio::test]
async fn a_client_replays_a_body_of_just_the_ledgers_limit() {
    let app = Router::new().route("/", post(async || "x".repeat(1000)));
    let url = serve(app).await.unwrap();
    let client = reqwest_builder().build().unwrap();
    let intent = |_: &reqwest::Request| Intent::new("tool").forever().identity(&1);
    let service = ServiceBuilder::new()
        .layer(IdempotentLayer::http_client(
            ledger().max_result_size(1000),
            intent,
        ))
        .service(client.clone());
    for replayed in [false, true] {
        let request = client.post(&url).build().unwrap();
        let response = service.clone().oneshot(request).await.unwrap();
        assert_eq!(
            response.headers().contains_key("idempotent-replayed"),
            replayed
        );
        assert_eq!(response.text().await.unwrap().len(), 1000);
    }
}
