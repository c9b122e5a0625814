use std::path::Path;

use tower_harness::{Policy, policy::PolicyError};

/// Reads a policy for a command that keeps state. Without a `[store]` that is in `harness.db`, beside
/// the file: a ledger in memory would forget at each restart.
pub(crate) fn load(path: &Path) -> Result<Policy, PolicyError> {
    let mut policy = Policy::from_file(path)?;
    if policy.store.url.is_none() && policy.store.url_env.is_none() {
        policy.store.url = Some("sqlite:harness.db".into());
    }
    Ok(policy)
}
