//! Makes the stored sample of a harness. `durability::harness_sample` says what each record binds.

use anyhow::{Context, ensure};
use serde_json::json;
use tower_approval::Request;
use tower_harness::{Harness, OnFailure, RunStatus};
use tower_state_store::SqliteStore;
use workspace_tests::desk::{Desk, call, stay};

pub(crate) async fn fill(store: SqliteStore) -> anyhow::Result<()> {
    let mut desk = Desk::new("old");
    desk.loses = &[
        "invite Hal",
        "order Ida",
        "pay Jo",
        "mail Kim",
        "mail Lu",
        "find_mail Kim",
        "find_mail Lu",
    ];
    desk.refuses = &["cancel Vic"];
    let harness = desk.harness(store).await?;
    fill_ledger(&harness).await?;
    fill_approvals(&harness).await?;
    fill_sagas(&harness).await
}

async fn make(harness: &Harness, name: &str, succeeds: bool) -> anyhow::Result<()> {
    let result = harness.answer(call(name)).await;
    ensure!(result.is_error() != succeeds, "{name}: {}", result.text());
    Ok(())
}

pub(crate) async fn newest_request(harness: &Harness) -> anyhow::Result<Request> {
    harness
        .approvals()
        .pending()
        .await?
        .pop()
        .context("nobody was asked")
}

async fn ask(harness: &Harness, name: &str) -> anyhow::Result<Request> {
    make(harness, name, false).await?;
    newest_request(harness).await
}

async fn fill_ledger(harness: &Harness) -> anyhow::Result<()> {
    for name in [
        "mixed case",
        "hash",
        "null beside",
        "null",
        "default",
        "nested default",
        "invented",
        "once ever",
        "once ever, no run",
        "no run",
        "reopened",
        "standing",
        "reopener",
    ] {
        make(harness, name, true).await?;
    }
    for name in ["keyed doubt", "applied doubt", "unapplied doubt"] {
        harness
            .approvals()
            .approve(&ask(harness, name).await?, "bo")
            .await?;
        make(harness, name, false).await?;
    }
    for name in ["doubt", "doubt, no run"] {
        make(harness, name, false).await?;
    }
    Ok(())
}

async fn fill_approvals(harness: &Harness) -> anyhow::Result<()> {
    let approvals = harness.approvals();
    for name in ["approved", "approved, no run"] {
        approvals.approve(&ask(harness, name).await?, "bo").await?;
    }
    for name in ["denied", "denied, no run"] {
        approvals
            .deny(&ask(harness, name).await?, "bo", "too much")
            .await?;
    }
    for (name, edit) in [
        ("unused edit", json!({ "guest": "Oz", "cents": 40 })),
        ("used edit", json!({ "guest": "Pia", "cents": 40 })),
        ("corrected", json!({ "guest": "Quinn" })),
    ] {
        approvals
            .edit(&ask(harness, name).await?, "bo", edit)
            .await?;
    }
    make(harness, "used edit", true).await?;
    make(harness, "corrected", true).await?;
    make(harness, "pending", false).await
}

async fn fill_sagas(harness: &Harness) -> anyhow::Result<()> {
    let stays = harness.workflow(OnFailure::Compensate);
    for id in ["waiting", "abandoned", "half-undone"] {
        let status = stays.run(("ana", id), stay).await?.report.status;
        ensure!(status == Some(RunStatus::Suspended), "{id} is {status:?}");
    }
    // One undo succeeds, one is refused, and one is approved but not yet sent.
    let report = stays.roll_back(("ana", "half-undone")).await?;
    ensure!(
        (report.undone.len(), report.undo_failed.len()) == (1, 2),
        "{report}"
    );
    harness
        .approvals()
        .approve(&newest_request(harness).await?, "bo")
        .await?;
    Ok(())
}
