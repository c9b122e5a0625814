//! The command line: runs the model through both stacks, and prints what happened.

use anyhow::ensure;
use clap::Parser;
use serde_json::json;
use tower_approval::Approvals;
use tower_idempotent::Ledger;
use tower_state_store::MemoryStore;

use crate::{
    api::Api,
    client::Client,
    model::{self, Tools},
    report::{self, Tally},
    reviewer,
};

/// A scripted model refunds orders through a plain stack, and then through a guarded one.
#[derive(Parser)]
struct Options {
    /// Chooses the faults.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many orders to refund.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(..=100_000))]
    refunds: u64,
    /// Review the large refunds yourself.
    #[arg(long)]
    interactive: bool,
    /// Print only the counts, as JSON.
    #[arg(long)]
    json: bool,
}

pub(crate) async fn compare(
    plain: fn(&Client) -> Tools,
    guarded: fn(&Client, &Ledger, &Approvals) -> Tools,
) -> anyhow::Result<()> {
    let Options {
        seed,
        refunds,
        interactive,
        json,
    } = Options::parse();
    let say = |line: &str| {
        if !json {
            println!("{line}");
        }
    };
    say(&format!(
        "A scripted model refunds {refunds} orders and mails a receipt for each (seed {seed}).\n\
         The API fails one request in five.\n"
    ));

    say("plain:   tower's retry and timeout, with an idempotency key for each call");
    let plain_api = Api::start(seed).await?;
    let tools = plain(&Client::new(&plain_api.url)?);
    let plain = Tally::new(
        &plain_api,
        &model::work(&tools, &plain_api, seed, refunds).await,
    );

    say("guarded: ledger, approval, deadlines, safe retries, breaker and classifier");
    let guarded_api = Api::start(seed).await?;
    let store = MemoryStore::new();
    let (ledger, approvals) = (Ledger::new(store.clone()), Approvals::new(store));
    let tools = guarded(&Client::new(&guarded_api.url)?, &ledger, &approvals);
    let guarded = tokio::select! {
        beliefs = model::work(&tools, &guarded_api, seed, refunds) => Tally::new(&guarded_api, &beliefs),
        Err(error) = reviewer::review(&approvals, interactive) => return Err(error),
    };

    if json {
        println!("{}", json!({ "plain": plain, "guarded": guarded }));
    } else {
        report::print_stories(seed, refunds, &plain_api, &guarded_api);
        let reviewer = if interactive {
            "You"
        } else {
            "A scripted reviewer"
        };
        let large = refunds / model::LARGE_EVERY;
        println!("\n{reviewer} decided on the guarded stack's large refunds ({large}).");
        report::print_table(&plain, &guarded);
    }
    ensure!(
        guarded.is_clean(),
        "the guarded stack let something through"
    );
    Ok(())
}
