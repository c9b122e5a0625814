use futures_util::future::join_all;
use tower_state_store::{Key, PostgresStore, Store, StoreError};

use super::{Schema, server_url};
use crate::records::{body, entry, put};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn many_may_create_one_schema_at_once() {
    let schema = Schema::new().await;
    let stores = join_all((0..8).map(|_| schema.open())).await;
    put(&stores[0], 1, "shared").await.unwrap();
    assert_eq!(body(&stores[7], 1).await.unwrap(), "shared");
    assert_eq!(
        schema
            .count("SELECT count(*) FROM tower_state_format")
            .await,
        1
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sql_shows_a_key_as_the_api_does() {
    let schema = Schema::new().await;
    let store = schema.open().await;
    for (group, id) in [(0, u128::MAX), (0x0123 << 48, 0xabc), (u64::MAX, 1 << 127)] {
        let space = "test";
        let key = Key { space, group, id };
        let _ = store.insert(key, entry("")).await.unwrap();
        let found = "SELECT count(*) FROM tower_state WHERE tower_state_key(group_id, id)";
        assert_eq!(schema.count(&format!("{found} = '{key}'")).await, 1);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tables_that_were_dropped_are_made_again() {
    let schema = Schema::new().await;
    schema.open().await;
    let drop = "DROP TABLE tower_state, tower_state_format CASCADE";
    schema.sql(drop).await;
    put(&schema.open().await, 1, "again").await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_format_is_refused() {
    let schema = Schema::new().await;
    schema.open().await;
    schema.sql("UPDATE tower_state_format SET format = 3").await;
    let error = PostgresStore::connect(&schema.url()).await.unwrap_err();
    assert!(matches!(
        error,
        StoreError::NewerFormat {
            found: 3,
            supported: 2
        }
    ));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_table_is_a_store_of_its_own_whatever_its_name() {
    let url = Schema::new().await.url();
    let open = |table: &str| PostgresStore::builder().table(table).connect(&url);
    let longest = "x".repeat(56);
    let names = [
        "state",
        "State",
        "w",
        "held",
        "a.b",
        "it's \"{table}\"; --",
        &longest,
    ];
    for name in names {
        put(&open(name).await.unwrap(), 1, name).await.unwrap();
    }
    for name in names {
        assert_eq!(body(&open(name).await.unwrap(), 1).await.unwrap(), name);
    }
    for name in ["", "a$$b", &"x".repeat(57)] {
        assert!(matches!(open(name).await, Err(StoreError::Config(_))));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_table_of_someone_elses_is_left_alone() {
    let schema = Schema::new().await;
    schema
        .sql("CREATE SCHEMA {schema}; CREATE TABLE tower_state (mine int)")
        .await;
    let error = PostgresStore::connect(&schema.url()).await.unwrap_err();
    assert!(error.to_string().contains("already exists"), "{error}");
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = '{schema}'";
    assert_eq!(schema.count(tables).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_may_create_nothing_finds_the_tables_on_its_search_path() {
    let schema = Schema::new().await;
    put(&schema.open().await, 1, "found").await.unwrap();
    let grants = "CREATE ROLE {schema};
        GRANT USAGE ON SCHEMA {schema} TO {schema};
        GRANT SELECT ON tower_state_format TO {schema};
        GRANT SELECT, INSERT, UPDATE, DELETE ON tower_state TO {schema}";
    schema.sql(grants).await;
    let options = format!("-crole%3D{0}%20-csearch_path%3Dpg_catalog,{0}", schema.name);
    let url = format!("{}?options={options}", server_url());
    let store = PostgresStore::connect(&url).await.unwrap();
    assert_eq!(body(&store, 1).await.unwrap(), "found");
    put(&store, 2, "").await.unwrap();
}
