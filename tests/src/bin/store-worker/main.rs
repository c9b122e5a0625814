//! The other processes of the tests in `durability`.

mod fleet_sample;
mod harness_sample;
mod line;
mod named;
mod race;
mod sample;
mod stories;

use std::net::SocketAddr;

use clap::Parser;
use tower::{ServiceExt, service_fn};
use tower_approval::Approvals;
use tower_idempotent::Ledger;
use tower_state_store::open;
use workspace_tests::refunds::{Refund, reviewed};

#[derive(Parser)]
enum Command {
    /// Refund the orders that the shop hands out, until killed or the shop has gone.
    Race { store: String, shop: SocketAddr },
    /// Do the jobs that the shop hands out, through a harness, until killed or the shop has gone.
    Stories { store: String, shop: SocketAddr },
    /// Begin runs of a named workflow, each of which stops for a reviewer.
    BeginBatches {
        store: String,
        shop: SocketAddr,
        batches: usize,
        size: usize,
    },
    /// Be a worker for that workflow, until killed.
    WorkBatches { store: String, shop: SocketAddr },
    /// Open the store, and no more.
    Open { store: String },
    /// Make one reviewed refund, and print its receipt or the failure's code.
    Refund { store: String, shop: SocketAddr },
    /// Approve what is pending, and print how many there were.
    Approve { store: String },
    /// Print a store with a record in each state, as SQL.
    Sample,
    /// Print a store with durable runs, as SQL.
    SagaSample,
    /// Print a store that a harness has filled, as SQL.
    HarnessSample,
    /// Print a store with what processes keep for each other, as SQL.
    FleetSample,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Race { store, shop } => race::run(&store, shop).await?,
        Command::Stories { store, shop } => stories::run(&store, shop).await?,
        Command::BeginBatches {
            store,
            shop,
            batches,
            size,
        } => named::begin(&store, shop, batches, size).await?,
        Command::WorkBatches { store, shop } => named::work(&store, shop).await?,
        Command::Open { store } => drop(open(&store).await?),
        Command::Refund { store, shop } => {
            let store = open(&store).await?;
            let (ledger, approvals) = (Ledger::new(store.clone()), Approvals::new(store));
            let payments = service_fn(move |refund| line::pay(shop, refund));
            let refunds = reviewed(&ledger, &approvals, payments);
            match refunds.oneshot(Refund::of(0)).await {
                Ok(receipt) => println!("{receipt}"),
                Err(failure) => println!("{}", failure.code().as_str()),
            }
        }
        Command::Approve { store } => {
            let approvals = Approvals::new(open(&store).await?);
            let pending = approvals.pending().await?;
            for request in &pending {
                approvals.approve(request, "reviewer").await?;
            }
            println!("{}", pending.len());
        }
        Command::Sample => print!("{}", sample::dump(sample::fill).await?),
        Command::HarnessSample => print!("{}", sample::dump(harness_sample::fill).await?),
        Command::FleetSample => print!("{}", sample::dump(fleet_sample::fill).await?),
        Command::SagaSample => print!("{}", sample::dump(sample::fill_sagas).await?),
    }
    Ok(())
}
