use std::{env, fmt};

use serde::Deserialize;
use tower_state_store::StoreError;

use super::{Policy, Scope};

/// The `[store]` table.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StorePolicy {
    /// `memory:`, `sqlite:PATH` or `postgres://…`. In a file, a relative path starts at the file's
    /// folder.
    pub url: Option<String>,
    /// The environment variable that holds the URL, for one that has a password.
    pub url_env: Option<String>,
}

impl fmt::Debug for StorePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorePolicy")
            .field("url_env", &self.url_env)
            .finish_non_exhaustive()
    }
}

impl Policy {
    /// Memory cannot keep a promise of "once ever", so it may be chosen for one but not assumed.
    pub(crate) fn check_default_store(&self) -> Result<(), StoreError> {
        let is_named = self.store.url.is_some() || self.store.url_env.is_some();
        let mut tools = self.tools.iter();
        match tools.find(|(_, tool)| tool.scope == Scope::Forever) {
            Some((name, _)) if !is_named => Err(StoreError::Config(format!(
                "`{name}` has scope = \"forever\", but no store is named, so a restart would let it \
                 run again: set `store.url` to \"sqlite:harness.db\" (or \"memory:\", for a test), \
                 or call `HarnessBuilder::store`"
            ))),
            _ => Ok(()),
        }
    }

    /// The URL of the store that this policy names, or `memory:`. It may hold a password.
    ///
    /// # Errors
    ///
    /// If the variable that `url_env` names is not set.
    pub fn store_url(&self) -> Result<String, StoreError> {
        let url = match (&self.store.url, &self.store.url_env) {
            (Some(url), _) => url.clone(),
            (None, Some(name)) => env::var(name).map_err(|_| {
                StoreError::Config(format!(
                    "set the environment variable {name} to the store's URL"
                ))
            })?,
            (None, None) => "memory:".to_owned(),
        };
        Ok(
            match url
                .strip_prefix("sqlite://")
                .or(url.strip_prefix("sqlite:"))
            {
                // A ledger that followed the working directory would forget when that changed.
                Some(path) if !path.is_empty() && path != ":memory:" => {
                    format!("sqlite:{}", self.folder().join(path).display())
                }
                _ => url,
            },
        )
    }
}
