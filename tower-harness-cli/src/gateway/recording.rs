use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use tower_harness::{
    Policy,
    mcp::recording::{Recorder, observing},
};

use crate::terminal;

#[derive(Args)]
pub(super) struct Recording {
    /// Append every call, its answer and its verdict to FILE, for `replay`
    ///
    /// The file holds arguments and results, so only its owner can read it.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Enforce nothing: pass every call straight through, and only record it
    #[arg(long, requires = "record", conflicts_with = "review")]
    pub(super) observe: bool,
}

impl Recording {
    /// The policy that the gateway goes by, and the recorder if there is one.
    pub(super) fn open(&self, policy: Policy) -> Result<(Policy, Option<Recorder>)> {
        let Some(path) = &self.record else {
            return Ok((policy, None));
        };
        let recorder = Recorder::open(path, self.observe)
            .with_context(|| format!("{}: cannot record in it", path.display()))?;
        if !self.observe {
            return Ok((policy, Some(recorder)));
        }
        terminal::note("Only observing: no duplicate is stopped, and nobody is asked for approval");
        Ok((observing(&policy), Some(recorder)))
    }
}
