//! Makes the stored sample of a fleet. `durability::fleet_sample` says what each record binds.

use anyhow::{Context, ensure};
use serde_json::json;
use tower_harness::{Harness, RunStatus, Settlement, ToolCall};
use tower_state_store::SqliteStore;
use workspace_tests::{
    desk::Desk,
    fleet::{POLICY, call, visits},
};

use crate::harness_sample::newest_request;

pub(crate) async fn fill(store: SqliteStore) -> anyhow::Result<()> {
    let mut desk = Desk::new("old");
    desk.loses = &["pay Bo", "save Cy", "book Ed", "book Flo"];
    desk.fails = &["save Di"];
    let harness = desk.harness_by(POLICY, store).await?;
    let approvals = harness.approvals();

    make(&harness, call("capped", "tip", "Al"), true).await?;
    make(&harness, call("unasked", "pay", "Al"), true).await?;

    make(&harness, call("settled", "pay", "Bo"), false).await?;
    (approvals.approve(&newest_request(&harness).await?, "bo")).await?;
    make(&harness, call("settled", "pay", "Bo"), false).await?;
    let doubts = harness.ledger().in_doubt(None, 1).await?.records;
    let doubt = doubts.first().context("nothing is in doubt")?.into();
    let happened = Settlement::Happened(Some(json!("by hand")));
    harness.settle(&doubt, happened, "al").await?;

    make(&harness, call("lost", "save", "Cy"), false).await?;
    make(&harness, call("failed", "save", "Di"), false).await?;
    let attached = call("attached", "book", "Ed").with_attachment("a token");
    make(&harness, attached, false).await?;

    // The second run resends one booking of the first, and is given the result of another.
    for (guest, succeeds) in [("Flo", false), ("Gus", true)] {
        make(&harness, call("second", "cancel", guest), true).await?;
        for run in ["first", "second"] {
            make(&harness, call(run, "book", guest), succeeds).await?;
        }
    }

    // No worker is up to hear of the first one's approval.
    for guest in ["Hal", "Ida"] {
        let status = visits(&harness)
            .run(guest, guest.into())
            .await?
            .report
            .status;
        ensure!(status == Some(RunStatus::Suspended), "{guest}: {status:?}");
        if guest == "Hal" {
            (approvals.approve(&newest_request(&harness).await?, "bo")).await?;
        }
    }
    Ok(())
}

async fn make(harness: &Harness, call: ToolCall, succeeds: bool) -> anyhow::Result<()> {
    let result = harness.answer(call).await;
    ensure!(result.is_error() != succeeds, "{}", result.text());
    Ok(())
}
