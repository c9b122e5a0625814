//! Workers race for the same orders on one store, and are killed at random.

use tokio::time::sleep;
use tower_idempotent::{Ledger, Status};
use workspace_tests::refunds::{LEASE, Refund, SETTLING_TIME};

use super::{
    databases::{Database, Server},
    eventually,
    kills::{kill_at_random, seed, start_workers},
    on_both_databases,
    shop::Shop,
};

on_both_databases!(kills_cause_no_duplicate_and_no_loss);

async fn kills_cause_no_duplicate_and_no_loss(database: Database) {
    let shop = campaign(&database.url(), async |_| {}).await;
    assert_eq!(shop.books().opening_errors, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nor_do_crashes_of_postgres_and_cut_connections() {
    let server = Server::start().await;
    let shop = campaign(&server.url, async |kill| server.disturb(kill).await).await;
    assert!(
        shop.books().failures.contains_key("STORE_UNAVAILABLE"),
        "no outage was felt"
    );
}

async fn campaign(store: &str, before_kill: impl AsyncFn(u64)) -> Shop {
    let shop = Shop::open(seed()).await;
    let arguments = ["race", store, &shop.address.to_string()];
    let kills = kill_at_random(&arguments, || shop.books().payments.len(), before_kill).await;

    // Every order is tried again once the claims of the dead have lapsed.
    sleep(LEASE + SETTLING_TIME).await;
    shop.books().begin_last_round();
    let _workers = start_workers(&arguments);
    eventually("the last round is over", async || {
        shop.books().unfinished == 0
    })
    .await;

    let in_doubt = audit(store, &shop).await;
    let books = shop.books();
    println!(
        "{kills} kills, {} orders, {} payments, {} status checks, {in_doubt} left in doubt, {:?}",
        books.orders(),
        books.payments.len(),
        books.status_checks,
        books.failures,
    );
    assert!(
        in_doubt > 0 && books.status_checks > 0,
        "no kill hit a call"
    );
    drop(books);
    shop
}

/// Holds the shop's books against the ledger. Returns how many orders are in doubt.
async fn audit(store: &str, shop: &Shop) -> usize {
    let (orders, payments) = {
        let books = shop.books();
        let twice: Vec<_> = books
            .payments
            .iter()
            .filter(|(_, paid)| paid.len() > 1)
            .collect();
        assert_eq!(twice, [], "these orders were paid twice");
        for (order, receipt) in &books.successes {
            let paid = books.payments.get(order).map(|paid| &paid[0]);
            assert_eq!(Some(receipt), paid, "the receipt for order {order}");
        }
        (books.orders(), books.payments.clone())
    };
    let ledger = Ledger::new(tower_state_store::open(store).await.unwrap());
    let mut in_doubt = 0;
    for refund in (0..orders).map(Refund::of) {
        let is_paid = payments.contains_key(&refund.order);
        assert!(is_paid || !refund.has_status_check(), "{refund:?} was lost");
        let record = ledger.status(refund.intent()).await.unwrap();
        match record.map(|record| record.status()) {
            None => assert!(!is_paid, "the ledger forgot {refund:?}"),
            Some(Status::Done) => assert!(is_paid, "{refund:?} is done but was never paid"),
            Some(status) => in_doubt += usize::from(status == Status::InDoubt),
        }
    }
    in_doubt
}
