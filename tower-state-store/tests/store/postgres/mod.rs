mod groups;
mod migration;
mod outages;
mod schema;
mod tls;
mod url;

use std::env;

use tokio_postgres::{Client, NoTls};
use tower_state_store::{PostgresStore, conformance};

/// A new schema on the test server, and a connection whose search path leads to it.
pub(crate) struct Schema {
    name: String,
    pub(crate) client: Client,
}

fn server_url() -> String {
    env::var("TEST_POSTGRES_URL").expect("set TEST_POSTGRES_URL: see `scripts/postgres`")
}

impl Schema {
    /// Only names the schema: the store creates it.
    pub(crate) async fn new() -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        let (client, connection) = tokio_postgres::connect(&server_url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        let schema = Self { name, client };
        schema.sql("SET search_path = {schema}").await;
        schema
    }

    /// Its connections are named after the schema, so that a test can find them.
    fn url(&self) -> String {
        format!(
            "{}?schema={1}&application_name={1}",
            server_url(),
            self.name
        )
    }

    pub(crate) async fn open(&self) -> PostgresStore {
        PostgresStore::connect(&self.url()).await.unwrap()
    }

    async fn sql(&self, statements: &str) {
        let statements = statements.replace("{schema}", &self.name);
        self.client.batch_execute(&statements).await.unwrap();
    }

    async fn count(&self, query: &str) -> i64 {
        let query = query.replace("{schema}", &self.name);
        self.client.query_one(&query, &[]).await.unwrap().get(0)
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn conforms() {
    let schema = Schema::new().await;
    conformance::check(&schema.open().await, &schema.open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn conforms_on_a_borrowed_pool_of_one_with_strict_isolation() {
    let schema = Schema::new().await;
    let open = async || {
        let mut config: tokio_postgres::Config = server_url().parse().unwrap();
        config.options("-c default_transaction_isolation=serializable");
        let manager = deadpool_postgres::Manager::new(config, NoTls);
        let pool = deadpool_postgres::Pool::builder(manager).max_size(1);
        let builder = PostgresStore::builder().schema(&schema.name);
        builder.with_pool(pool.build().unwrap()).await.unwrap()
    };
    let (a, b) = tokio::join!(open(), open());
    conformance::check(&a, &b).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_password_is_in_no_error_and_no_debug_text() {
    let url = Schema::new().await.url();
    let config: tokio_postgres::Config = server_url().parse().unwrap();
    let password = str::from_utf8(config.get_password().unwrap()).unwrap();
    let store = tower_state_store::open(&url).await.unwrap();
    let wrong = url.replace(password, &format!("{password}?x"));
    let error = tower_state_store::open(&wrong).await.unwrap_err();
    let text = format!("{store:?} {error} {error:?}");
    assert!(text.contains("password authentication failed"), "{text}");
    assert!(!text.contains(password));
}
