//! Finds the store that a gateway and the operator's commands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use tower_harness::{Harness, Policy, policy::PolicyError};

/// The store of a policy file that names none.
pub const DEFAULT_STORE: &str = "sqlite:harness.db";

#[derive(Args)]
pub(crate) struct PolicyFile {
    /// The policy file
    #[arg(
        long = "policy",
        value_name = "FILE",
        default_value = "harness.toml",
        global = true
    )]
    path: PathBuf,
}

impl PolicyFile {
    /// A harness with no tools, on the store that another process writes to.
    ///
    /// A store that would be new is refused: an empty list would pass for "nothing is waiting".
    pub(crate) async fn open(&self) -> Result<Harness> {
        let (mut policy, name) = (self.load()?, self.path.display());
        policy.check()?;
        // The store knows who must hear of a decision, so an operator needs no webhook's secrets.
        policy.notify.clear();
        let url = policy.store_url()?;
        ensure!(
            !url.starts_with("memory:"),
            "{name} keeps its records in `memory:`, which no other process can see; \
             set `url = \"{DEFAULT_STORE}\"` in its [store] table"
        );
        if let Some(file) = url.strip_prefix("sqlite:").filter(|file| !file.is_empty()) {
            ensure!(
                // If that cannot be known, opening it will say why.
                Path::new(file).try_exists().unwrap_or(true),
                "the store {file} does not exist; it is made when a gateway or an agent first runs with {name}"
            );
        }
        Ok(Harness::builder(policy).build().await?)
    }

    /// Reads the policy of a command that keeps state. Without a `[store]` that is in `harness.db`,
    /// beside the file: a ledger in memory would forget at each restart.
    pub(crate) fn load(&self) -> Result<Policy, PolicyError> {
        let policy = Policy::from_file(&self.path)?;
        Ok(match policy.store.is_named() {
            true => policy,
            false => policy.store(DEFAULT_STORE),
        })
    }
}
