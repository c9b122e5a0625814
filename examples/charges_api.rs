//! A charges API in the shape of Stripe's, which gains `Idempotency-Key` from one layer.
//!
//! It prints its URL and serves until its standard input closes. The same API without the layer is
//! under `/plain`.

use std::{
    io::{self, Read},
    sync::{Arc, Mutex},
};

use axum::{Form, Json, Router, extract::State, http::header::AUTHORIZATION, routing::get};
use serde::{Deserialize, Serialize};
use tower::ServiceBuilder;
use tower_classify::RespondLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_state_store::MemoryStore;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let keys = IdempotentLayer::http(Ledger::new(MemoryStore::new()), |request| {
        format!(
            "{:?}",
            request
                .headers
                .get(AUTHORIZATION)
                .map(|token| token.as_bytes())
        )
    });
    let app = charges()
        .layer(
            ServiceBuilder::new()
                .layer(RespondLayer::http())
                .layer(keys),
        )
        .nest("/plain", charges());

    println!("{}", examples::loopback::serve(app).await?);
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

#[derive(Clone, Serialize, Deserialize)]
struct Charge {
    #[serde(skip_deserializing)]
    id: String,
    amount: u64,
    currency: String,
}

type Books = State<Arc<Mutex<Vec<Charge>>>>;

fn charges() -> Router {
    Router::new()
        .route("/v1/charges", get(list).post(create))
        .with_state(Arc::default())
}

async fn create(books: Books, Form(mut charge): Form<Charge>) -> Json<Charge> {
    let mut books = books.lock().unwrap();
    charge.id = format!("ch_{}", books.len() + 1);
    books.push(charge.clone());
    Json(charge)
}

async fn list(books: Books) -> Json<serde_json::Value> {
    Json(serde_json::json!({ "object": "list", "data": *books.lock().unwrap() }))
}
