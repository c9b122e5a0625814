//! Workers in several processes share the runs of a named workflow, and are killed.

use std::time::Instant;

use tower_approval::Approvals;
use tower_idempotent::Ledger;
use tower_saga::{RunStatus, Sagas};

use super::{
    databases::Database, eventually, kills::seed, on_both_databases, output, shop::Shop, worker,
};

on_both_databases!(runs_finish_with_no_caller_and_no_duplicate);

const BATCHES: usize = 12;
const SIZE: usize = 20;

async fn runs_finish_with_no_caller_and_no_duplicate(database: Database) {
    let (shop, url, store) = (
        Shop::open(seed()).await,
        database.url(),
        database.open().await,
    );
    let (address, sizes) = (
        shop.address.to_string(),
        [BATCHES, SIZE].map(|it| it.to_string()),
    );
    output(&mut worker(&[
        "begin-batches",
        &url,
        &address,
        &sizes[0],
        &sizes[1],
    ]))
    .await;
    let (approvals, sagas) = (
        Approvals::new(store.clone()),
        Sagas::new(Ledger::new(store)),
    );
    let unfinished = async || sagas.unfinished(None, BATCHES).await.unwrap().runs;
    let is_paid = |batch: usize| shop.books().payments.contains_key(&(batch * SIZE));
    let paid = || shop.books().payments.len();
    let start = || worker(&["work-batches", &url, &address]).spawn().unwrap();

    // The first is approved while no worker is up, and the rest one by one, so that they spread.
    let (mut workers, mut slowest) = (Vec::new(), Default::default());
    for (batch, request) in approvals.pending().await.unwrap().iter().enumerate() {
        approvals.approve(request, "reviewer").await.unwrap();
        let approved = Instant::now();
        workers.resize_with(3, start);
        eventually("the batch has begun", async || is_paid(batch)).await;
        slowest = approved.elapsed().max(slowest);
    }
    println!("a batch began at most {slowest:.1?} after its approval");

    // First all die and others start. Then all but one die, twice.
    for survivors in [0, 1, 1] {
        let mut running = unfinished().await;
        running.retain(|run| run.status == RunStatus::Running);
        assert!(survivors > 0 || !running.is_empty(), "the kill met no run");
        for mut doomed in workers.split_off(survivors) {
            doomed.kill().await.unwrap();
        }
        let (killed, before) = (Instant::now(), paid());
        workers.resize_with(3, start);
        // A payment of each run may have been on its way.
        let goes_on = async || paid() > before + running.len() || unfinished().await.is_empty();
        eventually("the runs go on", goes_on).await;
        println!(
            "{} runs went on {:.1?} after a kill",
            running.len(),
            killed.elapsed()
        );
        workers.rotate_left(1);
    }

    eventually("all have finished", async || unfinished().await.is_empty()).await;
    let books = shop.books();
    let counts: Vec<_> = books.payments.values().map(Vec::len).collect();
    assert_eq!(counts, [1; BATCHES * SIZE]);
}
