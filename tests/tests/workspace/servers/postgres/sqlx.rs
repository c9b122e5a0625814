//! The helper for sqlx.

use sqlx::PgPool;
use tower_idempotent::http::Completion;

use super::{Shop, created};
use crate::servers::{is_replay, request, send};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_is_refused_frees_the_key_and_one_that_is_not_is_replayed() {
    let shop = Shop::new().await;
    let pool = PgPool::connect(&shop.url()).await.unwrap();
    let refuse_the_first = "
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON orders INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION refuse()";
    sqlx::raw_sql(refuse_the_first)
        .execute(&pool)
        .await
        .unwrap();
    let app = shop.app(async move |completion: Completion| {
        let mut transaction = pool.begin().await.unwrap();
        let insert = sqlx::query_scalar("INSERT INTO orders DEFAULT VALUES RETURNING id");
        let id = insert.fetch_one(&mut *transaction).await.unwrap();
        completion.commit(transaction, created(id)).await
    });
    let app = app.await;

    assert_eq!(send(&app, request()).await.status(), 503);
    for replayed in [false, true] {
        let response = send(&app, request()).await;
        assert_eq!(
            (&**response.body(), is_replay(&response)),
            ("order 2", replayed)
        );
    }
    assert_eq!(shop.orders().await, ["order 2"]);
}
