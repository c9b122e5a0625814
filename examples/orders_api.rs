//! An orders API on axum and sqlx, in which each `Idempotency-Key` makes exactly one row, wherever
//! the process is killed. No column is unique, but for the serial number.
//!
//! It needs `DATABASE_URL`, listens on loopback at `PORT` (3000), and serves until Ctrl-C.

use std::{env, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    response::IntoResponse,
    routing::post,
};
use serde::Deserialize;
use serde_json::json;
use sqlx::PgPool;
use tokio::{net::TcpListener, signal::ctrl_c, time::timeout};
use tower::ServiceBuilder;
use tower_classify::{Failure, RespondLayer};
use tower_idempotent::{IdempotentLayer, Ledger, http::Completion};
use tower_state_store::PostgresStore;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = env::var("DATABASE_URL")?;
    let pool = PgPool::connect(&url).await?;
    let create = "CREATE TABLE IF NOT EXISTS orders (id bigserial, item text NOT NULL)";
    sqlx::query(create).execute(&pool).await?;

    let ledger = Ledger::new(PostgresStore::connect(&url).await?);
    let keys = IdempotentLayer::http(ledger, caller).in_transaction()?;
    let layers = ServiceBuilder::new()
        .layer(RespondLayer::http())
        .layer(keys.clone());
    let app = Router::new()
        .route("/orders", post(place_order).layer(layers))
        .with_state(pool);

    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, app)
        .with_graceful_shutdown(async { drop(ctrl_c().await) })
        .await?;
    timeout(Duration::from_secs(30), keys.finished()).await?;
    Ok(())
}

/// A real service would name the account that its authentication layer has established.
fn caller(request: &Parts) -> String {
    let token = request.headers.get(AUTHORIZATION);
    format!("{:?}", token.map(|token| token.as_bytes()))
}

#[derive(Deserialize)]
struct Order {
    item: String,
}

async fn place_order(
    State(pool): State<PgPool>,
    completion: Completion,
    Json(order): Json<Order>,
) -> Result<impl IntoResponse, Failure> {
    let mut transaction = pool.begin().await.map_err(Failure::from_error)?;
    let id: i64 = sqlx::query_scalar("INSERT INTO orders (item) VALUES ($1) RETURNING id")
        .bind(order.item)
        .fetch_one(&mut *transaction)
        .await
        .map_err(Failure::from_error)?;

    let response = (StatusCode::CREATED, Json(json!({ "id": id }))).into_response();
    completion.commit(transaction, response).await
}
