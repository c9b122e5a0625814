//! `format-1.sql` is a store as the first format wrote it. Every release must go on reading it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use tower::{ServiceExt, service_fn};
use tower_approval::{Approvals, Status as Approval};
use tower_classify::Failure;
use tower_idempotent::{Ledger, Status as Action};
use workspace_tests::refunds::{Refund, reviewed};

use super::{databases::Database, on_both_databases};

const SAMPLE: &str = include_str!("format-1.sql");
const MANUAL: &str = include_str!("../../../../docs/stored-format.md");

on_both_databases!(
    each_record_keeps_its_meaning,
    the_manuals_queries_find_their_rows
);

/// Loads a sample as if it had just been written.
pub(super) async fn load(database: &Database, sample: &str) {
    load_aged(database, sample, Duration::ZERO).await;
}

/// Loads a sample as if its last write were `age` ago, whatever the date is.
pub(super) async fn load_aged(database: &Database, sample: &str, age: Duration) {
    let then = (SystemTime::now() - age)
        .duration_since(UNIX_EPOCH)
        .unwrap();
    let refresh = |table| {
        format!(
            "CREATE TABLE shift AS SELECT {} - max(written_at) AS micros FROM {table};
             UPDATE {table} SET created_at = created_at + (SELECT micros FROM shift),
                 written_at = written_at + (SELECT micros FROM shift);",
            then.as_micros()
        )
    };
    if let Database::Sqlite(_) = database {
        return database
            .execute(&format!("{sample}{}", refresh("tower_state")))
            .await;
    }
    database.open().await;
    let rows = sample
        .lines()
        .filter_map(|line| line.strip_prefix("INSERT INTO tower_state "));
    let rows: String = rows
        .map(|values| format!("INSERT INTO sample {values}"))
        .collect();
    let copy = format!(
        "CREATE TABLE sample (space text, id text, version int8, format int4, tag text,
             created_at int8, written_at int8, expires_at int8, body text);
         {rows} {}
         INSERT INTO tower_state SELECT space, ('x' || left(id, 16))::bit(64)::int8 # (1::int8 << 63),
             right(id, 32)::uuid, version, format, tag, to_timestamp(created_at / 1e6),
             to_timestamp(written_at / 1e6), to_timestamp(expires_at / 1e6), body FROM sample;
         UPDATE tower_state_format SET format = 1",
        refresh("sample")
    );
    database.execute(&copy).await;
}

async fn each_record_keeps_its_meaning(database: Database) {
    load(&database, SAMPLE).await;
    let store = database.open().await;
    let ledger = Ledger::new(store.clone()).max_wait(Duration::from_millis(500));
    let approvals = Approvals::new(store);

    // For each order: its approval, its action, and what a repeat of its call gets.
    let orders = [
        (Approval::Pending, None, "APPROVAL_PENDING"),
        (Approval::Denied, None, "DENIED"),
        (Approval::Approved, None, "a new receipt"),
        (Approval::Used, Some(Action::Done), "receipt 3 for 1250"),
        (Approval::Used, Some(Action::Done), "receipt 4 for 500"),
        (Approval::InDoubt, Some(Action::InDoubt), "IN_PROGRESS"),
        (
            Approval::InDoubt,
            Some(Action::Done),
            "receipt 6, found by hand",
        ),
        (Approval::InDoubt, None, "a new receipt"),
        (Approval::Used, Some(Action::Undone), "CONFLICT"),
        (Approval::Used, Some(Action::Done), "RESULT_UNAVAILABLE"),
        (Approval::Running, Some(Action::Running), "IN_PROGRESS"),
    ];
    let mut requests = approvals.pending().await.unwrap();
    let history = approvals.history(None, 100).await.unwrap();
    requests.extend(history.requests.into_iter().rev());
    assert_eq!(requests.len(), orders.len());

    let paid = Arc::new(Mutex::new(Vec::new()));
    let books = paid.clone();
    let payments = service_fn(move |refund: Refund| {
        books.lock().push(refund.order);
        async { Ok::<_, Failure>("a new receipt".to_owned()) }
    });
    let refunds = reviewed(&ledger, &approvals, payments);
    for (order, (request, expected)) in requests.iter().zip(orders).enumerate() {
        let refund = Refund::of(order);
        let approval = approvals.get(request).await.unwrap().status;
        let action = ledger.status(refund.intent()).await.unwrap();
        let answer = refunds.clone().oneshot(refund).await;
        let answer = answer.unwrap_or_else(|failure| failure.code().as_str().into());
        let found = (approval, action.map(|record| record.status()), &*answer);
        assert_eq!(found, expected, "order {order}");
    }
    assert_eq!(*paid.lock(), [2, 7]);
}

async fn the_manuals_queries_find_their_rows(database: Database) {
    load(&database, SAMPLE).await;
    let heading = match database {
        Database::Sqlite(_) => "### In SQLite",
        Database::Postgres { .. } => "### In PostgreSQL",
    };
    let section = MANUAL.split_once(heading).unwrap().1;
    let block = section
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("sql");
    let count_each = async || {
        let mut counts = Vec::new();
        for query in block.trim().split_terminator(';') {
            counts.push(database.count_rows(query).await);
        }
        counts
    };
    assert_eq!(count_each().await, [1, 7, 1, 10, 4]);

    // The running call's owner falls silent.
    let long_ago = match database {
        Database::Sqlite(_) => "written_at - 31000000",
        Database::Postgres { .. } => "written_at - interval '31 s'",
    };
    database
        .execute(&format!("UPDATE tower_state SET written_at = {long_ago}"))
        .await;
    assert_eq!(count_each().await[0], 2);
}
