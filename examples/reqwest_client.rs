//! A `reqwest::Client` with deadlines, retries and a breaker, against a server that misbehaves.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use axum::{
    Json, Router,
    http::StatusCode,
    response::{Html, IntoResponse},
    routing::{get, post},
};
use examples::loopback;
use tower::{ServiceBuilder, ServiceExt};
use tower_breaker::BreakerLayer;
use tower_classify::{Class, ClassifyLayer, Code};
use tower_deadline::DeadlineLayer;
use tower_retry_jitter::RetryLayer;

static LOOK_UPS: AtomicUsize = AtomicUsize::new(0);
static REFUNDS: AtomicUsize = AtomicUsize::new(0);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = loopback::serve(flaky_shop()).await?;
    let client = loopback::reqwest_builder().build()?;

    let shop = ServiceBuilder::new()
        .layer(DeadlineLayer::http(Duration::from_secs(30)))
        .layer(RetryLayer::http())
        .layer(BreakerLayer::http().per_host())
        .layer(DeadlineLayer::http(Duration::from_secs(10)))
        .layer(ClassifyLayer::http().content_type("application/json"))
        .service(client.clone());

    let look_up = client.get(format!("{url}/orders/7")).build()?;
    let state: String = shop.clone().oneshot(look_up).await?.json().await?;
    println!("A read is retried past a 502 and a login page: the order is {state}.");
    assert_eq!(LOOK_UPS.load(SeqCst), 3);

    let refund = client.post(format!("{url}/refunds")).json(&7).build()?;
    let failure = shop.oneshot(refund).await.unwrap_err();
    println!("A write that may have happened is not sent again:\n  {failure}");
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::Failed, Class::Ambiguous)
    );
    assert_eq!(REFUNDS.load(SeqCst), 1);
    Ok(())
}

fn flaky_shop() -> Router {
    let look_up = async || match LOOK_UPS.fetch_add(1, SeqCst) {
        0 => StatusCode::BAD_GATEWAY.into_response(),
        1 => Html("<h1>Please log in</h1>").into_response(),
        _ => Json("shipped").into_response(),
    };
    let refund_and_lose_the_reply = async || {
        REFUNDS.fetch_add(1, SeqCst);
        StatusCode::BAD_GATEWAY
    };
    Router::new()
        .route("/orders/{id}", get(look_up))
        .route("/refunds", post(refund_and_lose_the_reply))
}
