//! The command line.

use std::{ops::Range, str::FromStr, time::Duration};

use crate::setup::{Features, Forced};

pub(crate) const USAGE: &str = "\
usage: simulator [options]
  --seed N          tell one seed's story
  --seeds A..B      sweep these seeds (0..10000; with --seconds, from 0 on)
  --seconds N       stop the sweep after this long
  --threads N       sweep on this many threads (1)
  --with A,B        switch these features on in every seed
  --without A,B     switch these features off in every seed
  --compare RUNS    count duplicates beside tower's own retry and timeout
  --finish RUNS     count the runs that a worker finishes after a crash";

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) seed: Option<u64>,
    pub(crate) seeds: Option<Range<u64>>,
    pub(crate) limit: Option<Duration>,
    pub(crate) threads: Option<std::num::NonZero<usize>>,
    pub(crate) forced: Forced,
    pub(crate) compare: Option<u64>,
    pub(crate) finish: Option<u64>,
}

impl Options {
    pub(crate) fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut options = Self::default();
        while let Some(name) = words.next() {
            let value = words.next().unwrap_or_default();
            match name.as_str() {
                "--seed" => options.seed = Some(number(&value)?),
                "--seeds" => {
                    let (start, end) = value.split_once("..").ok_or("--seeds takes A..B")?;
                    let seeds =
                        Some(number(start)?..number(end)?).filter(|it: &Range<u64>| !it.is_empty());
                    options.seeds = Some(seeds.ok_or("--seeds names no seed")?);
                }
                "--seconds" => options.limit = Some(Duration::from_secs(number(&value)?)),
                "--threads" => options.threads = Some(number(&value)?),
                "--with" => options.forced.on = Features::parse(&value)?,
                "--without" => options.forced.off = Features::parse(&value)?,
                "--compare" => options.compare = Some(number(&value)?),
                "--finish" => options.finish = Some(number(&value)?),
                _ => return Err(format!("there is no option {name}")),
            }
        }
        Ok(options)
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not a number that fits"))
}
