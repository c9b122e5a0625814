//! Seeded damage to a run's records.

use std::{
    future::pending,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use tower_classify::Failure;
use tower_saga::{OnFailure, Saga};
use tower_state_store::{Filter, Query};

use crate::agency::*;

#[tokio::test(start_paused = true)]
async fn however_a_record_is_damaged_nothing_is_done_twice() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let (agency, plans) = (Agency::new([]).without_keys(), AtomicU32::new(0));
        let process = agency.process(OnFailure::Resume);
        let body = async |saga: Saga| {
            let plan = async { Ok(plans.fetch_add(1, Relaxed)) };
            saga.checkpoint("plan", plan).await?;
            process.book("trip", "a").await
        };
        interrupt(process.workflow.run("trip", async |saga| {
            body(saga).await?;
            pending::<Result<(), Failure>>().await
        }))
        .await;
        tokio::time::sleep(60 * SECOND).await;

        let spaces = ["saga", "saga_step", "saga_checkpoint", "ledger"];
        let query = Query {
            space: random.choice(spaces).unwrap(),
            filter: Filter::All,
            after: None,
            limit: 1,
        };
        let record = agency.store.list(query).await.unwrap().remove(0);
        let mut entry = record.entry;
        let at = random.usize(..entry.body.len());
        let filler = random.choice(["", "9", "x", "\"", "}"]).unwrap();
        entry.body.replace_range(at..=at, filler);
        let swap = agency.store.swap(record.key, entry.version, entry.clone());
        let _ = swap.await.unwrap();

        let _ = process.workflow.run("trip", body).await;
        let done = (plans.load(Relaxed), agency.effects());
        assert_eq!(done, (1, "a".into()), "{}", entry.body);
    }
}
