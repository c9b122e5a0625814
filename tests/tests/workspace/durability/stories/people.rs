//! The reviewer, and an operator who settles truthfully what nothing else can.

use std::{error::Error, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use tower_harness::{Harness, Settlement};
use workspace_tests::refunds::{LEASE, SETTLING_TIME};

use super::books::Books;

type Attempt = Result<(), Box<dyn Error + Send + Sync>>;

pub(super) async fn work(office: Harness, books: Arc<Mutex<Books>>) {
    loop {
        // The database may be down, or a record may have changed. Work that stays undone shows as stuck.
        let _ = review(&office, &books).await;
        let _ = settle(&office, &books).await;
        sleep(Duration::from_millis(20)).await;
    }
}

async fn review(office: &Harness, books: &Mutex<Books>) -> Attempt {
    let approvals = office.approvals();
    for request in approvals.pending().await? {
        if request.tool == "erase" {
            approvals.deny(&request, "bo", "never").await?;
        } else {
            // Noted first, since the effect may come before the store's answer does.
            books.lock().note_approval(&request);
            approvals.approve(&request, "bo").await?;
        }
    }
    Ok(())
}

async fn settle(office: &Harness, books: &Mutex<Books>) -> Attempt {
    for record in office.ledger().in_doubt(None, 1000).await?.records {
        if !matches!(record.tool(), "hold" | "release") {
            continue;
        }
        let order = record.run().and_then(|run| run.strip_prefix("order-"));
        let order = order.unwrap().parse().unwrap();
        let settlement = match books.lock().has_happened(order, record.tool()) {
            true => Settlement::Happened(Some(json!({}))),
            false if record.age() > LEASE + SETTLING_TIME => Settlement::DidNotHappen,
            false => continue,
        };
        office.settle(&(&record).into(), settlement, "al").await?;
        books.lock().settlements += 1;
    }
    Ok(())
}
