//! Many seeds, and a count of what they found.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    setup::Forced,
    simulation::{Outcome, simulate},
};

/// One seed in this many is played twice, since a seed that does not replay is of little use.
const REPLAY_EVERY: u64 = 64;
const EXAMPLES: usize = 3;

#[derive(Default)]
pub(crate) struct Tally {
    seeds: u64,
    failed: u64,
    calls: usize,
    effects: usize,
    elapsed: Duration,
    kinds: BTreeMap<&'static str, Kind>,
}

#[derive(Default)]
struct Kind {
    seeds: u64,
    /// The length and the seed of the shortest stories.
    examples: BTreeSet<(usize, u64)>,
}

pub(crate) fn sweep(
    seeds: Range<u64>,
    limit: Option<Duration>,
    threads: usize,
    forced: Forced,
) -> Tally {
    let (seeds, tally, began) = (
        Mutex::new(seeds),
        Mutex::new(Tally::default()),
        Instant::now(),
    );
    let next = || {
        seeds
            .lock()
            .next()
            .filter(|_| limit.is_none_or(|limit| began.elapsed() < limit))
    };
    let work = || {
        while let Some(seed) = next() {
            let is_replayed = seed.is_multiple_of(REPLAY_EVERY);
            let outcome = simulate(seed, forced, is_replayed);
            let diverges = is_replayed && simulate(seed, forced, true) != outcome;
            tally.lock().add(seed, &outcome, diverges);
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    Tally {
        elapsed: began.elapsed(),
        ..tally.into_inner()
    }
}

impl Tally {
    pub(crate) fn passed(&self) -> bool {
        self.failed == 0
    }

    fn add(&mut self, seed: u64, outcome: &Outcome, diverges: bool) {
        let kinds = outcome.violations.iter().map(|violation| violation.kind);
        let kinds: BTreeSet<_> = kinds.chain(diverges.then_some("does-not-replay")).collect();
        self.seeds += 1;
        self.failed += u64::from(!kinds.is_empty());
        self.calls += outcome.calls;
        self.effects += outcome.effects;
        for name in kinds {
            let kind = self.kinds.entry(name).or_default();
            kind.seeds += 1;
            kind.examples.insert((outcome.length, seed));
            if kind.examples.len() > EXAMPLES {
                kind.examples.pop_last();
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            seeds,
            failed,
            calls,
            effects,
            elapsed,
            ..
        } = self;
        writeln!(
            f,
            "{seeds} seeds in {elapsed:.1?}, with {calls} calls and {effects} effects: {failed} failed"
        )?;
        if !self.kinds.is_empty() {
            writeln!(
                f,
                "\n{:<40}{:>8}  Shortest, for --seed",
                "Violation", "Seeds"
            )?;
        }
        for (name, kind) in &self.kinds {
            let examples: Vec<_> = kind
                .examples
                .iter()
                .map(|(_, seed)| seed.to_string())
                .collect();
            writeln!(f, "{name:<40}{:>8}  {}", kind.seeds, examples.join(" "))?;
        }
        Ok(())
    }
}
