use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use examples::loopback::{reqwest_builder, serve};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code, Failure, RespondLayer};
use tower_deadline::DeadlineLayer;

/// Calls on a connection of its own.
async fn call(url: &str, path: &str) -> Result<String, Failure> {
    let client = reqwest_builder().build().unwrap();
    let request = client.get(format!("{url}{path}")).build().unwrap();
    let response = ClassifyLayer::http().layer(client).oneshot(request).await?;
    Ok(response.text().await.unwrap())
}

fn shop(runs: &Arc<AtomicUsize>) -> Router {
    let runs = runs.clone();
    let broken = async move || {
        runs.fetch_add(1, SeqCst);
        StatusCode::INTERNAL_SERVER_ERROR
    };
    Router::new()
        .route("/orders/{id}", get(broken))
        .route("/health", get("up"))
}

async fn fail_until_open(url: &str) {
    for (id, code) in [(1, Code::Failed), (2, Code::Failed), (3, Code::CircuitOpen)] {
        assert_eq!(
            call(url, &format!("/orders/{id}"))
                .await
                .unwrap_err()
                .code(),
            code
        );
    }
}

#[tokio::test]
async fn one_breaker_spans_routes_and_connections() {
    let runs = Arc::default();
    let breaker = BreakerLayer::http().consecutive_failures(2);
    let url = serve(shop(&runs).layer((RespondLayer::http(), breaker)))
        .await
        .unwrap();

    fail_until_open(&url).await;
    let refusal = call(&url, "/health").await.unwrap_err();
    assert!(refusal.retry_after().is_some());
    assert_eq!(runs.load(SeqCst), 2);
}

#[tokio::test]
async fn with_a_circuit_for_each_route_a_healthy_one_stays_up() {
    let runs = Arc::default();
    let breaker = BreakerLayer::http().consecutive_failures(2).per_route();
    let url = serve(shop(&runs).layer((RespondLayer::http(), breaker)))
        .await
        .unwrap();

    fail_until_open(&url).await;
    assert_eq!(call(&url, "/health").await.unwrap(), "up");
    assert_eq!(runs.load(SeqCst), 2);
}

#[tokio::test]
async fn a_handler_that_hangs_is_a_timeout_to_the_client() {
    let layers = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(DeadlineLayer::http(Duration::from_millis(20)));
    let url = serve(
        Router::new()
            .route("/", get(std::future::pending::<()>))
            .layer(layers),
    )
    .await
    .unwrap();
    let failure = call(&url, "/").await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Timeout, Class::Ambiguous)
    );
}

#[tokio::test]
async fn the_plain_layers_go_on_a_router_too() {
    let layers = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(BreakerLayer::new().consecutive_failures(1))
        .layer(DeadlineLayer::new(Duration::from_millis(20)));
    let hangs = Router::new().route("/", get(std::future::pending::<()>));
    let url = serve(hangs.layer(layers)).await.unwrap();
    for code in [Code::Timeout, Code::CircuitOpen] {
        assert_eq!(call(&url, "/").await.unwrap_err().code(), code);
    }
}

#[tokio::test]
async fn a_handlers_doubt_reaches_the_client() {
    let handler = async || Failure::new(Code::RateLimited, "the mailer is busy").after_effect();
    let url = serve(Router::new().route("/", get(handler))).await.unwrap();
    let failure = call(&url, "/").await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::RateLimited, Class::Ambiguous)
    );
}
