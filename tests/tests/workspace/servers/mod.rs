//! The ledger on a server, among the layers and databases that servers have.

mod doubts;
mod failures;
mod lifetime;
mod postgres;
mod released;
mod tower_http;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, body::Body};
use http::{Request, Response, request::Builder};
use tower::{ServiceBuilder, ServiceExt};
use tower_classify::RespondLayer;
use tower_idempotent::{IdempotentLayer, Ledger, http::ServerIdempotentLayer};
use tower_state_store::MemoryStore;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Effects(Arc<AtomicUsize>);

impl Effects {
    /// Has an effect, and gives its number.
    fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

fn ledger() -> Ledger {
    Ledger::new(MemoryStore::new())
}

fn keys(ledger: Ledger) -> ServerIdempotentLayer {
    IdempotentLayer::http(ledger, |_| "account".into())
}

fn keyed(routes: Router, keys: ServerIdempotentLayer) -> Router {
    let layers = ServiceBuilder::new().layer(RespondLayer::http());
    routes.layer(layers.layer(keys))
}

fn request() -> Builder {
    Request::post("/").header("idempotency-key", "key")
}

async fn send(app: &Router, request: Builder) -> Response<String> {
    send_body(app, request, "{}").await
}

async fn send_body(app: &Router, request: Builder, body: impl Into<Body>) -> Response<String> {
    let Ok(response) = (app.clone().oneshot(request.body(body.into()).unwrap())).await;
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    Response::from_parts(head, String::from_utf8_lossy(&body).into())
}

fn header<'a, B>(response: &'a Response<B>, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().unwrap())
}

fn is_replay<B>(response: &Response<B>) -> bool {
    header(response, "idempotent-replayed") == Some("true")
}

async fn doubts(ledger: &Ledger) -> usize {
    ledger.count_in_doubt().await.unwrap()
}
