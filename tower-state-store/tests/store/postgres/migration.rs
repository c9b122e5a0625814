//! Raising a store of format 1 to format 2.

use futures_util::future::join_all;
use tower_state_store::{PostgresStore, StoreError};

use super::Schema;
use crate::records::{body, eventually, put};

const FORMAT: &str = "SELECT sum(format) FROM tower_state_format";

async fn of_format_1() -> Schema {
    let schema = Schema::new().await;
    put(&schema.open().await, 1, "kept").await.unwrap();
    assert_eq!(schema.count(FORMAT).await, 2);
    schema.sql("UPDATE tower_state_format SET format = 1").await;
    schema
}

/// Opens the store `times` at once. All of them read format 1, and then wait for a rival that
/// writes `format`.
async fn open_behind_a_rival(
    schema: &Schema,
    times: usize,
    format: u16,
) -> Vec<Result<PostgresStore, StoreError>> {
    let observer = Schema::new().await;
    let url = schema.url() + "&options=-cdefault_transaction_isolation%3Dserializable";
    let waiting = format!(
        "SELECT count(*) FROM pg_stat_activity
         WHERE application_name = '{}' AND wait_event_type = 'Lock'",
        schema.name
    );
    schema
        .sql(&format!(
            "BEGIN; UPDATE tower_state_format SET format = {format}"
        ))
        .await;
    let commit = async {
        eventually("all wait", async || {
            observer.count(&waiting).await == times as i64
        })
        .await;
        schema.sql("COMMIT").await;
    };
    tokio::join!(
        join_all((0..times).map(|_| PostgresStore::connect(&url))),
        commit
    )
    .0
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_may_migrate_at_once_under_strict_isolation() {
    let schema = of_format_1().await;
    for store in open_behind_a_rival(&schema, 4, 1).await {
        assert_eq!(body(&store.unwrap(), 1).await.unwrap(), "kept");
    }
    assert_eq!(schema.count(FORMAT).await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_migration_that_loses_to_a_newer_release_does_not_lower_the_format() {
    let schema = of_format_1().await;
    let opened = open_behind_a_rival(&schema, 1, 3).await;
    assert!(matches!(
        opened[..],
        [Err(StoreError::NewerFormat { found: 3, .. })]
    ));
    assert_eq!(schema.count(FORMAT).await, 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_may_not_migrate_is_told_a_step_that_works() {
    let by_row_policy = "GRANT UPDATE ON tower_state_format TO {schema};
        ALTER TABLE tower_state_format ENABLE ROW LEVEL SECURITY;
        CREATE POLICY reading ON tower_state_format FOR SELECT USING (true)";
    for more in ["", by_row_policy] {
        let schema = of_format_1().await;
        let grants = "CREATE ROLE {schema};
            GRANT USAGE ON SCHEMA {schema} TO {schema};
            GRANT SELECT ON tower_state_format TO {schema};
            GRANT SELECT, INSERT, UPDATE, DELETE ON tower_state TO {schema};";
        schema.sql(&format!("{grants}{more}")).await;
        let url = format!("{}&options=-crole%3D{}", schema.url(), schema.name);
        let Err(StoreError::Config(message)) = PostgresStore::connect(&url).await else {
            panic!("the role was not refused with advice");
        };
        assert_eq!(schema.count(FORMAT).await, 1);

        schema.sql(message.split('`').nth(1).unwrap()).await;
        let store = PostgresStore::connect(&url).await.unwrap();
        assert_eq!(body(&store, 1).await.unwrap(), "kept");
    }
}
