//! Our client against our server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, routing::post};
use examples::loopback::{reqwest_builder, serve};
use tokio::sync::Notify;
use tower::{Layer, ServiceExt, util::MapResponseLayer};
use tower_approval::{Action, ApprovalLayer, Approvals, Risk};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code, RespondLayer};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_state_store::MemoryStore;

use super::hyper_client::retry;

fn keyed(url: &str, body: &'static str) -> reqwest::Request {
    let request = reqwest_builder().build().unwrap().post(url);
    request
        .header("idempotency-key", body)
        .body(body)
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_write_that_times_out_is_in_progress_and_then_replayed() {
    let (runs, finish) = (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
    let handler = {
        let (runs, finish) = (runs.clone(), finish.clone());
        async move || {
            runs.fetch_add(1, SeqCst);
            finish.notified().await;
            "refunded"
        }
    };
    let ledger = IdempotentLayer::http(Ledger::new(MemoryStore::new()), |_| "alice".into());
    let app = Router::new()
        .route("/", post(handler))
        .layer((RespondLayer::http(), ledger));
    let url = serve(app).await.unwrap();

    let finish_after_a_409 = MapResponseLayer::new(move |response: reqwest::Response| {
        if response.status() == 409 {
            finish.notify_one();
        }
        response
    });
    let layers = (
        retry().honours_keys().max_attempts(20).without_budget(),
        DeadlineLayer::http(Duration::from_millis(500)),
        finish_after_a_409,
    );
    let client = layers.layer(reqwest_builder().build().unwrap());
    let response = client.oneshot(keyed(&url, "order-7")).await.unwrap();
    assert_eq!(response.headers()["idempotent-replayed"], "true");
    assert_eq!(runs.load(SeqCst), 1);
}

#[tokio::test]
async fn a_gated_route_runs_once_for_an_approval_and_never_for_a_denial() {
    let (store, runs) = (MemoryStore::new(), Arc::new(AtomicUsize::new(0)));
    let approvals = Approvals::new(store.clone());
    let handler = {
        let runs = runs.clone();
        async move || _ = runs.fetch_add(1, SeqCst)
    };
    let gate = ApprovalLayer::http(approvals.clone(), |_| Action::new("refund", Risk::Review));
    let app = Router::new().route("/", post(handler)).layer((
        RespondLayer::http(),
        IdempotentLayer::http(Ledger::new(store), |_| "alice".into()),
        gate.wait(Duration::ZERO),
        BreakerLayer::http().consecutive_failures(1).per_route(),
    ));
    let url = serve(app).await.unwrap();

    let layers = (
        ClassifyLayer::http(),
        retry().honours_keys(),
        BreakerLayer::http().consecutive_failures(1),
    );
    let client = layers.layer(reqwest_builder().build().unwrap());
    let call = async |order| {
        let result = client.clone().oneshot(keyed(&url, order)).await;
        result.map(drop).map_err(|it| (it.code(), it.class()))
    };
    let pending = Err((Code::ApprovalPending, Class::Retryable));

    assert_eq!(call("order-7").await, pending);
    let request = &approvals.pending().await.unwrap()[0];
    approvals
        .deny(request, "reviewer", "too large")
        .await
        .unwrap();
    assert_eq!(call("order-7").await, Err((Code::Denied, Class::Fatal)));

    assert_eq!(call("order-8").await, pending);
    let request = &approvals.pending().await.unwrap()[0];
    approvals.approve(request, "reviewer").await.unwrap();
    assert_eq!(
        (call("order-8").await, call("order-8").await),
        (Ok(()), Ok(()))
    );
    assert_eq!(runs.load(SeqCst), 1);
}
