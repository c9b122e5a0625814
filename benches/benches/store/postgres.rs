use std::sync::Arc;

use deadpool_postgres::{Manager, Pool};
use tokio::runtime::Runtime;
use tokio_postgres::NoTls;
use tower_state_store::{PostgresStore, Store};
use uuid::Uuid;

use crate::{
    Database,
    load::{CLAIM, Calls, RESULT, key},
};

const SCHEMA: &str = "store_benchmark";

/// The baseline has a connection for each caller, and the store its own two. Neither uses TLS.
pub(crate) struct Postgres<'a> {
    runtime: &'a Runtime,
    url: String,
    pool: Pool,
}

impl<'a> Postgres<'a> {
    pub(crate) fn new(runtime: &'a Runtime, url: &str) -> Self {
        let pool = Pool::builder(Manager::new(url.parse().unwrap(), NoTls));
        let pool = pool.max_size(64).build().unwrap();
        let url = format!(
            "{url}{}sslmode=disable",
            if url.contains('?') { '&' } else { '?' }
        );
        let postgres = Self { runtime, url, pool };
        runtime.block_on(postgres.sql(&format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA}")));
        postgres
    }

    async fn new_table(&self) -> (PostgresStore, String) {
        let table = format!("store_{}", fastrand::u64(..));
        let builder = PostgresStore::builder().schema(SCHEMA).table(&table);
        let store = builder.connect(&self.url).await.unwrap();
        (store, format!("{SCHEMA}.{table}"))
    }

    async fn sql(&self, statements: &str) {
        let client = self.pool.get().await.unwrap();
        client.batch_execute(statements).await.unwrap();
    }
}

impl Database for Postgres<'_> {
    const NAME: &'static str = "PostgreSQL";
    const TARGET: f64 = 4.0;

    async fn store(&self, finished: u32) -> Arc<dyn Store> {
        let (store, table) = self.new_table().await;
        if finished > 0 {
            self.sql(&format!(
                "INSERT INTO {table}
                 SELECT 'ledger', hashint8extended(n, 0), md5(n::text)::uuid, n, 1, NULL,
                     now(), now(), clock_timestamp() + '1 hour', '{RESULT}'
                 FROM generate_series(1, {finished}) n"
            ))
            .await;
            self.sql(&format!("VACUUM ANALYZE {table}")).await;
            self.sql("CHECKPOINT").await;
        }
        Arc::new(store)
    }

    async fn plain(&self) -> impl Calls {
        let (_, table) = self.new_table().await;
        let claim = format!(
            "INSERT INTO {table} VALUES ('ledger', $1, $2, 1, 1, 'open', now(), now(), NULL, $3)
             ON CONFLICT DO NOTHING"
        );
        let result = format!(
            "UPDATE {table}
             SET version = 2, tag = NULL, written_at = now(), expires_at = now() + '1 day', body = $3
             WHERE space = 'ledger' AND group_id = $1 AND id = $2 AND version = 1"
        );
        let steps = Arc::new([(claim, CLAIM), (result, RESULT)]);
        let pool = self.pool.clone();
        move || {
            let (pool, steps) = (pool.clone(), steps.clone());
            async move {
                let key = key();
                let (group, id) = (key.group.cast_signed(), Uuid::from_u128(key.id));
                for (statement, body) in steps.iter() {
                    let client = pool.get().await.unwrap();
                    let statement = client.prepare_cached(statement).await.unwrap();
                    let changed = client.execute(&statement, &[&group, &id, body]).await;
                    assert_eq!(changed.unwrap(), 1);
                }
            }
        }
    }
}

impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        let drop = format!("DROP SCHEMA {SCHEMA} CASCADE");
        self.runtime.block_on(self.sql(&drop));
    }
}
