//! Makes the stored sample. `durability::sample` says what each order must read as.

use std::{future::pending, time::Duration};

use anyhow::Context;
use rusqlite::Connection;
use serde_json::json;
use tokio::sync::mpsc;
use tower::{ServiceExt, service_fn};
use tower_approval::Approvals;
use tower_classify::Failure;
use tower_harness::OnFailure;
use tower_idempotent::{Ledger, Settlement};
use tower_state_store::SqliteStore;
use workspace_tests::{
    refunds::{Refund, reviewed},
    trips::Agency,
};

const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) async fn dump(
    fill: impl AsyncFnOnce(SqliteStore) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("sample.db");
    fill(SqliteStore::open(&path).await?).await?;
    let statements = "
        SELECT sql FROM sqlite_schema
        UNION ALL SELECT format('INSERT INTO tower_state_format VALUES (%d)', format) FROM tower_state_format
        UNION ALL SELECT format('INSERT INTO tower_state VALUES (%Q, %Q, %d, %d, %Q, %d, %d, %s, %Q)',
            space, id, version, format, tag, created_at, written_at, quote(expires_at), body) FROM tower_state";
    let connection = Connection::open(path)?;
    let mut statements = connection.prepare(statements)?;
    let lines = statements.query_map([], |row| Ok(row.get::<_, String>(0)? + ";\n"))?;
    Ok(lines.collect::<Result<_, _>>()?)
}

pub(crate) async fn fill(store: SqliteStore) -> anyhow::Result<()> {
    let ledger = Ledger::new(store.clone())
        .retention(CENTURY)
        .max_result_size(100);
    let approvals = Approvals::new(store)
        .expires_after(CENTURY)
        .remember_denials_for(CENTURY)
        .keep_history_for(CENTURY);
    let (hanging, mut has_hung) = mpsc::unbounded_channel();
    let payments = service_fn(move |refund: Refund| {
        let hanging = hanging.clone();
        async move {
            match refund.order {
                5..=7 => Err(Failure::ambiguous("the reply was lost")),
                9 => Ok("long ".repeat(100)),
                10 if hanging.send(()).is_ok() => pending().await,
                order => Ok(format!("receipt {order} for {}", refund.cents)),
            }
        }
    });
    let refunds = reviewed(&ledger, &approvals, payments);
    let call = |order| refunds.clone().oneshot(Refund::of(order));

    for order in 0..=10 {
        let _ = call(order).await;
        let request = approvals
            .pending()
            .await?
            .pop()
            .context("nobody was asked")?;
        match order {
            0 => {}
            1 => drop(approvals.deny(&request, "reviewer", "too large").await?),
            4 => drop(
                approvals
                    .edit(&request, "reviewer", json!({"order": 4, "cents": 500}))
                    .await?,
            ),
            _ => drop(approvals.approve(&request, "reviewer").await?),
        }
    }
    for order in 3..=9 {
        let _ = call(order).await;
    }
    let record = async |order| {
        ledger
            .status(Refund::of(order).intent())
            .await?
            .context("no record")
    };
    let found = Settlement::Happened(Some(json!("receipt 6, found by hand")));
    ledger.settle(&record(6).await?, found, "operator").await?;
    ledger
        .settle(&record(7).await?, Settlement::DidNotHappen, "operator")
        .await?;
    ledger.mark_undone(&record(8).await?).await?;
    tokio::spawn(call(10));
    has_hung.recv().await.context("the last call was not sent")
}

pub(crate) async fn fill_sagas(store: SqliteStore) -> anyhow::Result<()> {
    for (id, on_failure, refusals) in [
        ("finished", OnFailure::Resume, &["book ritz"][..]),
        ("suspended", OnFailure::Resume, &["book ritz", "book car"]),
        (
            "rolled-back",
            OnFailure::Compensate,
            &["book ritz", "book car"],
        ),
        (
            "rolling-back",
            OnFailure::Compensate,
            &["book ritz", "book car", "cancel inn"],
        ),
    ] {
        let agency = Agency {
            refusals,
            ..Agency::default()
        };
        let trips = agency.harness(store.clone()).await?.workflow(on_failure);
        let _ = trips.run(("ana", id), |run| agency.trip(run)).await?;
    }
    Ok(())
}
