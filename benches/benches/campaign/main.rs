//! The fault campaign: seeded runs through the harness and its peers. `docs/testing.md` has the method.

mod campaign;
mod downstream;
mod faults;
mod model;
mod ours;
mod outage;
mod peers;
mod person;
mod process;
mod script;
mod stack;
mod tally;

use std::process::ExitCode;

use clap::{Parser, value_parser};

use crate::{campaign::Campaign, script::Safety, stack::Stack, tally::Tally};

const FAULT_RATE: f64 = 0.05;
/// Enough for two faults in a row to be common, which is what sticky doubt is for.
const STORM_RATE: f64 = 0.25;
const LEAST_STORM_RUNS: u64 = 1200;

/// Plays seeded runs against injected faults, and fails if a claim about the harness does not hold.
#[derive(Parser)]
struct Options {
    /// The number of twenty-step runs
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u64).range(3..=1_000_000_000))]
    runs: u64,
    /// Fixes the scripts, the faults and the jitter
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Play only the runs, through this stack, and hold it to the harness's claims
    #[arg(long, value_name = "STACK")]
    only: Option<Stack>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The claims that did not hold.
#[derive(Default)]
struct Broken(Vec<String>);

fn main() -> ExitCode {
    let Options {
        runs, seed, only, ..
    } = Options::parse();
    let campaign = Campaign {
        seed,
        runs,
        fault_rate: FAULT_RATE,
    };
    let mut broken = Broken::default();
    compare(campaign, only, &mut broken);
    if only.is_none() {
        take_parts_out(campaign, &mut broken);
        total_outage(seed, &mut broken);
    }
    if broken.0.is_empty() {
        println!("\nEvery claim holds.");
        return ExitCode::SUCCESS;
    }
    println!("\nFAILED:\n{}", broken.0.join("\n"));
    ExitCode::FAILURE
}

fn compare(campaign: Campaign, only: Option<Stack>, broken: &mut Broken) {
    begin_runs(campaign);
    for safety in Safety::ALL {
        if only.is_none() {
            for peer in [Stack::NoProtection, Stack::Tower, Stack::TowerResilience] {
                row(campaign, peer, safety);
            }
        }
        let tally = row(campaign, only.unwrap_or(Stack::Harness), safety);
        let too_few = safety != Safety::Neither && tally.finished * 1000 < tally.runs * 999;
        broken.check(
            safety,
            &tally,
            too_few.then_some("under 99.9% of runs finished"),
        );
    }
}

/// Shows that the campaign can fail.
fn take_parts_out(campaign: Campaign, broken: &mut Broken) {
    let runs = LEAST_STORM_RUNS.max(campaign.runs / 10);
    let storm = Campaign {
        runs,
        fault_rate: STORM_RATE,
        ..campaign
    };
    begin_runs(storm);
    for safety in Safety::ALL {
        broken.check(safety, &row(storm, Stack::Harness, safety), None);
    }
    for stack in [
        Stack::HarnessWithoutLedger,
        Stack::HarnessWithoutStickyDoubt,
    ] {
        if row(storm, stack, Safety::Key).duplicates == 0 {
            broken.0.push(format!(
                "the campaign saw no duplicate from {}",
                stack.name()
            ));
        }
    }
}

fn total_outage(seed: u64, broken: &mut Broken) {
    begin_table(
        "Requests a call in a total outage (and without the calls before a hang's first timeout)",
        &format!("Stack | {}", outage::HEADINGS),
    );
    for (stack, limit) in [
        (Stack::Tower, None),
        (Stack::TowerResilienceWithoutBreaker, None),
        (Stack::TowerResilience, None),
        (Stack::HarnessWithoutBreaker, Some(1.1)),
        (Stack::Harness, Some(0.1)),
    ] {
        let loads = outage::requests_per_call(stack, seed);
        println!(
            "| {} | {} |",
            stack.name(),
            loads
                .map(|load| format!("{:.3} ({:.3})", load.of_all, load.once_known))
                .join(" | ")
        );
        // A breaker can act only on failures that it has seen.
        let judged = loads.map(|load| {
            if stack == Stack::Harness {
                load.once_known
            } else {
                load.of_all
            }
        });
        if let Some(limit) = limit.filter(|limit| judged.iter().any(|load| load > limit)) {
            broken.0.push(format!(
                "{}: over {limit} requests a call in an outage",
                stack.name()
            ));
        }
    }
}

impl Broken {
    fn check(&mut self, safety: Safety, tally: &Tally, also: Option<&'static str>) {
        let claims: Vec<_> = tally.harms().chain(also).collect();
        if !claims.is_empty() {
            self.0
                .push(format!("{}: {}", safety.name(), claims.join(", ")));
            self.0.extend(
                tally
                    .findings
                    .iter()
                    .map(|(_, finding)| format!("  {finding}")),
            );
        }
    }
}

fn begin_runs(
    Campaign {
        seed,
        runs,
        fault_rate,
    }: Campaign,
) {
    let title = format!(
        "{runs} runs with {:.0}% faults, seed {seed}",
        100.0 * fault_rate
    );
    begin_table(
        &title,
        &format!("Writes have | Stack | {}", Tally::HEADINGS),
    );
}

fn begin_table(title: &str, headings: &str) {
    println!(
        "\n{title}\n\n| {headings} |\n|{}",
        "---|".repeat(headings.split('|').count())
    );
}

fn row(campaign: Campaign, stack: Stack, safety: Safety) -> Tally {
    let tally = campaign.play(stack, safety);
    println!("| {} | {} | {tally} |", safety.name(), stack.name());
    tally
}
