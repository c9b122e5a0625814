//! An axum server that takes `Idempotency-Key`, and whose handler sends the body back.

use std::time::Duration;

use axum::{Router, body::Bytes, routing::post};
use benches::Comparison;
use examples::loopback;
use tokio::runtime::Runtime;
use tower::ServiceBuilder;
use tower_classify::RespondLayer;
use tower_idempotent::{
    IdempotentLayer, Ledger,
    http::{IDEMPOTENCY_KEY, IDEMPOTENT_REPLAYED},
};
use tower_state_store::MemoryStore;

use crate::timed;

const BYTES: usize = 100_000;

pub(crate) fn compare(runtime: &Runtime) {
    // Responses that are never replayed are soon dropped, or they would fill the store.
    for (work, repeats_key, retention) in [
        ("first call", false, Duration::from_millis(100)),
        ("replay", true, Duration::from_hours(1)),
    ] {
        let work = format!("axum with keys, 100 kB, {work}");
        Comparison::new(
            work,
            calls(runtime, ours(retention), repeats_key, repeats_key),
        )
        .against("no layer", None, calls(runtime, bare(), repeats_key, false))
        .run();
    }
}

fn bare() -> Router {
    Router::new().route("/", post(async |body: Bytes| body))
}

fn ours(retention: Duration) -> Router {
    let ledger = Ledger::new(MemoryStore::new());
    bare().layer(
        ServiceBuilder::new()
            .layer(RespondLayer::http())
            .layer(IdempotentLayer::http(ledger, |_| "caller".to_owned()).retention(retention)),
    )
}

fn calls(
    runtime: &Runtime,
    app: Router,
    repeats_key: bool,
    replays: bool,
) -> impl FnMut(u64) -> Duration {
    let url = runtime.block_on(loopback::serve(app)).unwrap();
    let client = loopback::reqwest_builder().build().unwrap();
    let line = r#"{"sku":"SKU-00000000001","quantity":2,"gift":true}"#;
    let body = Bytes::from(line.repeat(BYTES / line.len()));
    let mut sent = 0_u64;
    timed(runtime, async move || {
        let key = if repeats_key { 0 } else { sent };
        let request = client
            .post(&url)
            .header(IDEMPOTENCY_KEY, format!("{key:036}"));
        let response = request.body(body.clone()).send().await.unwrap();
        let is_replay = response.headers().contains_key(IDEMPOTENT_REPLAYED);
        assert_eq!(is_replay, replays && sent > 0);
        assert_eq!(response.bytes().await.unwrap().len(), body.len());
        sent += 1;
    })
}
