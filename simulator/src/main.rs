//! A deterministic simulator that holds the harness to its guarantees. See `docs/testing.md`.
//!
//! A seed draws a [`setup`]. The [`actors`] use a harness in a faulty [`world`] and write a
//! [`history`], which the [`oracle`] judges.

mod actors;
mod compare;
mod dice;
mod finish;
mod history;
mod options;
mod oracle;
mod setup;
mod simulation;
mod sweep;
#[cfg(test)]
mod tests;
mod world;

use std::process::ExitCode;

use crate::options::{Options, USAGE};

fn main() -> ExitCode {
    let options = match Options::parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(why) => {
            eprintln!("{why}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let passed = if let Some(runs) = options.compare {
        compare::print(runs)
    } else if let Some(runs) = options.finish {
        finish::print(runs)
    } else if let Some(seed) = options.seed {
        let outcome = simulation::simulate(seed, options.forced, true);
        println!("{}\n", outcome.story.join("\n"));
        for violation in &outcome.violations {
            println!("VIOLATION {}: {}", violation.kind, violation.details);
        }
        outcome.violations.is_empty()
    } else {
        let end = options.limit.map_or(10_000, |_| u64::MAX);
        let (seeds, threads) = (
            options.seeds.unwrap_or(0..end),
            options.threads.map_or(1, usize::from),
        );
        let tally = sweep::sweep(seeds, options.limit, threads, options.forced);
        print!("{tally}");
        tally.passed()
    };
    ExitCode::from(u8::from(!passed))
}
