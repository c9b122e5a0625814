//! Routes that complete their records in their own transactions.

mod crashes;
mod handlers;
#[cfg(feature = "sqlx")]
mod sqlx;

use std::{sync::Arc, time::Duration};

use axum::{Router, response::IntoResponse, routing::post};
use http::StatusCode;
use tokio_postgres::{Client, NoTls};
use tower_classify::{Failure, http::Buffered};
use tower_idempotent::{IdempotentLayer, Ledger, http::Completion};
use tower_state_store::PostgresStore;

use super::{doubts, keyed, keys, ledger};

type Answer = Result<http::Response<Buffered<axum::body::Body>>, Failure>;

/// A schema with a table of orders, none of whose columns is unique.
#[derive(Clone)]
struct Shop {
    server: Arc<str>,
    schema: Arc<str>,
}

impl Shop {
    async fn new() -> Self {
        let server = std::env::var("TEST_POSTGRES_URL").expect("set TEST_POSTGRES_URL");
        let schema = format!("test_{:x}", fastrand::u64(..));
        let create = format!("CREATE SCHEMA {schema}; CREATE TABLE orders (id serial)");
        let (server, schema) = (server.into(), schema.into());
        let shop = Self { server, schema };
        shop.connect().await.batch_execute(&create).await.unwrap();
        shop
    }

    fn url(&self) -> String {
        format!("{}?options=-c%20search_path%3D{}", self.server, self.schema)
    }

    async fn connect(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// A connection on which a transaction has added an order.
    async fn begin(&self) -> (Client, i32) {
        let client = self.connect().await;
        client.batch_execute("BEGIN").await.unwrap();
        let insert = "INSERT INTO orders DEFAULT VALUES RETURNING id";
        let id = client.query_one(insert, &[]).await.unwrap().get(0);
        (client, id)
    }

    async fn ledger(&self) -> Ledger {
        Ledger::new(PostgresStore::connect(&self.url()).await.unwrap())
    }

    /// A server of its own, as another process would have.
    async fn app<T: 'static>(&self, handler: impl axum::handler::Handler<T, ()>) -> Router {
        self.app_on(self.ledger().await, handler)
    }

    fn app_on<T: 'static>(
        &self,
        ledger: Ledger,
        handler: impl axum::handler::Handler<T, ()>,
    ) -> Router {
        let keys = keys(ledger).in_transaction().unwrap();
        keyed(Router::new().route("/", post(handler)), keys)
    }

    /// A server whose handler does all that it should.
    async fn sound_app(&self) -> Router {
        let shop = self.clone();
        self.app(async move |completion: Completion| {
            let (client, id) = shop.begin().await;
            let response = record(&completion, &client, id).await;
            client.batch_execute("COMMIT").await.unwrap();
            response
        })
        .await
    }

    /// The orders as their responses name them, once it is checked that no doubt is left.
    async fn orders(&self) -> Vec<String> {
        assert_eq!(doubts(&self.ledger().await).await, 0);
        let select = "SELECT 'order ' || id FROM orders ORDER BY id";
        let rows = self.connect().await.query(select, &[]).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }
}

fn created(id: i32) -> axum::response::Response {
    (StatusCode::CREATED, format!("order {id}")).into_response()
}

async fn record(completion: &Completion, client: &Client, id: i32) -> Answer {
    let execute = async |sql: &str, value: &str| client.execute(sql, &[&value]).await;
    completion.record(created(id), execute).await
}

/// Repeats the request for as long as it gets 409, for at most half a minute.
async fn insist(app: &Router) -> http::Response<String> {
    for _ in 0..300 {
        let response = super::send(app, super::request()).await;
        if response.status() != 409 {
            return response;
        }
        assert_eq!(super::header(&response, "retry-after"), Some("1"));
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the key was never given up");
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_the_reason() {
    let in_memory = keys(ledger()).in_transaction().unwrap_err();
    assert!(in_memory.to_string().contains("`PostgresStore`"));
    let grpc = IdempotentLayer::grpc(ledger(), |_| String::new()).in_transaction();
    assert!(grpc.unwrap_err().to_string().contains("gRPC"));

    let undeclared = Router::new().route("/", post(async |_: Completion| ()));
    let response = super::send(&keyed(undeclared, keys(ledger())), super::request()).await;
    assert_eq!(response.status(), 500);
    assert!(response.body().contains("in_transaction()"));
}
