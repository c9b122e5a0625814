//! The durable stores beside one plain commit a step, and at two sizes.
//!
//! PostgreSQL is measured if `TEST_POSTGRES_URL` is set. SQLite's files are under `target`, since
//! a temporary directory may be in memory, where a commit costs nothing.

mod load;
mod postgres;
mod sqlite;

use std::{env, sync::Arc, time::Duration};

use benches::Comparison;
use tokio::runtime::Runtime;
use tower_state_store::Store;

use crate::load::{Calls, callers};

const ROUND: Duration = Duration::from_millis(100);
const IN_DOUBT: usize = 100;

/// A database under test. Each method makes a fresh table.
trait Database {
    const NAME: &str;
    /// How many times the plain rate we aim for with 64 callers.
    const TARGET: f64;

    /// A store that holds this many finished records.
    async fn store(&self, finished: u32) -> Arc<dyn Store>;

    /// A claim and a result in a table like the store's, each a prepared statement in a durable
    /// commit of its own.
    async fn plain(&self) -> impl Calls;
}

fn main() {
    let runtime = Runtime::new().unwrap();
    measure(&runtime, &sqlite::Sqlite::new());
    match env::var("TEST_POSTGRES_URL") {
        Ok(url) => measure(&runtime, &postgres::Postgres::new(&runtime, &url)),
        Err(_) => println!("PostgreSQL is left out: set TEST_POSTGRES_URL"),
    }
}

fn measure<D: Database>(runtime: &Runtime, database: &D) {
    for (count, who, target) in [(64, "64 callers", D::TARGET), (1, "one caller", 0.85)] {
        let work = format!("{}: claim and result, {who}", D::NAME);
        if Comparison::is_selected(&work) {
            let ours = load::calls(runtime.block_on(database.store(0)));
            let plain = runtime.block_on(database.plain());
            Comparison::new(work, callers(runtime, count, ours))
                .against("a commit a step", target, callers(runtime, count, plain))
                .round_time(ROUND / count)
                .run();
        }
    }

    let works = [
        "claim and result, 64 callers",
        "claim and result, one caller",
        "list those in doubt",
    ];
    let works = works.map(|work| format!("{} at a million records: {work}", D::NAME));
    if !works.iter().any(|work| Comparison::is_selected(work)) {
        return;
    }
    let [large, small] = [1_000_000, 100_000].map(|finished| {
        runtime.block_on(async {
            let store = database.store(finished).await;
            load::leave_in_doubt(&store, IN_DOUBT).await;
            store
        })
    });
    let [many, one, listing] = works;
    for (work, count) in [(many, 64), (one, 1)] {
        let calls = |store| callers(runtime, count, load::calls(Arc::clone(store)));
        Comparison::new(work, calls(&large))
            .against("at 100,000", 0.5, calls(&small))
            .round_time(ROUND / count)
            .run();
    }
    let lists = |store| callers(runtime, 1, load::listings(store, IN_DOUBT));
    Comparison::new(listing, lists(large))
        .against("at 100,000", 0.5, lists(small))
        .run();
}
