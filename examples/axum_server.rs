//! An axum server with idempotency keys, an approval gate and a circuit for each route.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use axum::{
    Router,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    routing::{get, post},
};
use examples::loopback;
use tower::ServiceBuilder;
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::RespondLayer;
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_state_store::MemoryStore;

static REFUNDS: AtomicUsize = AtomicUsize::new(0);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let store = MemoryStore::new();
    let approvals = Approvals::new(store.clone());
    let gate = ApprovalLayer::http(approvals.clone(), |request| match request.uri.path() {
        "/refunds" => Action::new("issue_refund", Risk::Review),
        _ => Action::new("read", Risk::Auto),
    });

    let layers = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(DeadlineLayer::http(Duration::from_secs(30)))
        .layer(IdempotentLayer::http(Ledger::new(store), caller))
        .layer(gate.wait(Duration::ZERO))
        .layer(BreakerLayer::http().consecutive_failures(2).per_route());
    let app = Router::new()
        .route("/refunds", post(refund))
        .route("/reports", get(StatusCode::INTERNAL_SERVER_ERROR))
        .layer(layers);
    let url = loopback::serve(app).await?;

    let client = loopback::reqwest_builder().build()?;
    let report = || client.get(format!("{url}/reports"));
    let refund = |body| {
        let request = client.post(format!("{url}/refunds")).bearer_auth("alice");
        request.header("idempotency-key", "r-1").body(body)
    };

    show("A route fails", report(), 500).await?;
    show("It fails again", report(), 500).await?;
    show("Its circuit is open", report(), 503).await?;
    show("A refund waits for a person", refund("order 7"), 409).await?;
    for request in approvals.pending().await? {
        approvals.approve(&request, "scripted reviewer").await?;
    }
    show("Once approved, it runs", refund("order 7"), 200).await?;
    show("A repeat is replayed", refund("order 7"), 200).await?;
    show("The key fits no other body", refund("order 8"), 422).await?;
    assert_eq!(REFUNDS.load(SeqCst), 1);
    Ok(())
}

/// Whose keys these are. A real server names the account that it has authenticated.
fn caller(request: &Parts) -> String {
    let token = request.headers.get(AUTHORIZATION);
    String::from_utf8_lossy(token.map_or(b"", |token| token.as_bytes())).into_owned()
}

async fn refund(order: String) -> String {
    format!("refund {} for {order}", REFUNDS.fetch_add(1, SeqCst) + 1)
}

async fn show(step: &str, request: reqwest::RequestBuilder, expected: u16) -> anyhow::Result<()> {
    let response = request.send().await?;
    let status = response.status();
    println!("{step}: {status} {}", response.text().await?);
    assert_eq!(status, expected);
    Ok(())
}
