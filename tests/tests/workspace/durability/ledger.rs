use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Class, Code, Failure};
use tower_idempotent::{IdempotentLayer, Ledger, Status};
use tower_state_store::PostgresStore;
use workspace_tests::refunds::Refund;

use super::{databases::Database, eventually, on_both_databases};

on_both_databases!(
    a_result_that_is_too_large_stays_done,
    a_result_that_cannot_be_decoded_stays_done,
    a_damaged_or_newer_record_sends_nothing
);

/// Counts its effects, and answers with a receipt of a given length.
#[derive(Default)]
struct Payments(Arc<AtomicUsize>);

impl Payments {
    async fn refund(&self, ledger: &Ledger, length: usize) -> Result<String, Failure> {
        let effects = self.0.clone();
        let pay = service_fn(move |_| {
            effects.fetch_add(1, SeqCst);
            async move { Ok::<_, Failure>("x".repeat(length)) }
        });
        let refunds = IdempotentLayer::new(ledger.clone(), Refund::intent).layer(pay);
        refunds.oneshot(Refund::of(1)).await
    }

    fn effects(&self) -> usize {
        self.0.load(SeqCst)
    }
}

async fn assert_done_without_result(database: &Database, payments: &Payments) {
    let ledger = Ledger::new(database.open().await);
    let failure = payments.refund(&ledger, 1).await.unwrap_err();
    assert_eq!(
        (failure.code(), payments.effects()),
        (Code::ResultUnavailable, 1)
    );
    let record = ledger.status(Refund::of(1).intent()).await.unwrap();
    assert_eq!(record.unwrap().status(), Status::Done);
}

async fn a_result_that_is_too_large_stays_done(database: Database) {
    let (ledger, payments) = (Ledger::new(database.open().await), Payments::default());
    assert_eq!(
        payments.refund(&ledger, 1 << 20).await.unwrap().len(),
        1 << 20
    );
    assert_done_without_result(&database, &payments).await;
    let large = "SELECT id FROM tower_state WHERE length(body) > 1000";
    assert_eq!(database.count_rows(large).await, 0);
}

async fn a_result_that_cannot_be_decoded_stays_done(database: Database) {
    let (ledger, payments) = (Ledger::new(database.open().await), Payments::default());
    payments.refund(&ledger, 3).await.unwrap();
    database
        .execute(r#"UPDATE tower_state SET body = replace(body, '"xxx"', '[1]')"#)
        .await;
    assert_done_without_result(&database, &payments).await;
}

async fn a_damaged_or_newer_record_sends_nothing(database: Database) {
    let (ledger, payments) = (Ledger::new(database.open().await), Payments::default());
    payments.refund(&ledger, 3).await.unwrap();
    for damage in ["format = 3", "format = 1, body = '{'"] {
        database
            .execute(&format!("UPDATE tower_state SET {damage}"))
            .await;
        let failure = payments.refund(&ledger, 3).await.unwrap_err();
        assert_eq!(payments.effects(), 1, "after {damage}: {failure}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_claim_that_postgres_commits_after_the_store_gave_up_sends_nothing() {
    let (database, payments) = (Database::postgres().await, Payments::default());
    let store = PostgresStore::builder().timeout(Duration::from_secs(3));
    let ledger = Ledger::new(store.connect(&database.url()).await.unwrap());
    let slow_commit = "
        CREATE TABLE commits (id text);
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
            AS 'BEGIN PERFORM pg_sleep(4); INSERT INTO commits VALUES (new.id); RETURN new; END';
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON tower_state INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION slow()";
    database.execute(slow_commit).await;

    let failure = payments.refund(&ledger, 1).await.unwrap_err();
    assert_eq!(
        (failure.code(), failure.class()),
        (Code::StoreUnavailable, Class::Retryable)
    );
    let commits = "SELECT id FROM commits";
    eventually("the claim is committed", async || {
        database.count_rows(commits).await == 1
    })
    .await;
    assert_eq!(payments.effects(), 0);
}
