//! URLs that `psql` takes.

use tower_state_store::PostgresStore;

use super::{Schema, server_url};
use crate::records::put;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_primary_can_be_asked_for() {
    let url = Schema::new().await.url() + "&target_session_attrs=primary";
    let store = PostgresStore::connect(&url).await.unwrap();
    put(&store, 1, "").await.unwrap();

    let read_only = url + "&options=-c%20default_transaction_read_only%3Don";
    let error = PostgresStore::connect(&read_only).await.unwrap_err();
    assert!(error.to_string().contains("does not allow writes"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_at_sign_in_the_query_belongs_to_its_value() {
    let (schema, url) = (Schema::new().await, server_url());
    let (credentials, address) = url.split_once('@').unwrap();
    let (user, password) = credentials["postgres://".len()..].split_once(':').unwrap();
    let (host, database) = address.split_once('/').unwrap();
    let login = format!("user={user}&password={password}");
    let starts = [
        format!("{url}?"),
        format!("postgres://{address}?{login}&"),
        format!("postgres://{host}?dbname={database}&{login}&"),
    ];
    for (case, start) in starts.iter().enumerate() {
        let name = format!("{}-{case}@localhost", schema.name);
        let url = format!("{start}schema={}&application_name={name}", schema.name);
        let _store = PostgresStore::connect(&url).await.unwrap();
        let seen =
            format!("SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}'");
        assert!(schema.count(&seen).await > 0, "{case}");
    }
}
