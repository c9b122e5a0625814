use std::{env, fmt, path::Path};

use serde::Deserialize;
use tower_state_store::StoreError;

use super::{Complaints, Policy, Risk, ToolPolicy};
use crate::ToolDefinition;

/// The `[store]` table.
///
/// A harness needs a store for a tool that has an `identity`, needs approval or is not listed, and
/// for a [durable run](crate::Workflow). Memory may be chosen, but is never assumed.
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

impl StorePolicy {
    pub(crate) const HOW_TO_NAME: &str = "set `store.url` to \"sqlite:harness.db\" or \"postgres://…\", \
        or to \"memory:\" if a restart may forget; or call `HarnessBuilder::store`";

    /// Whether the table names a store.
    pub fn is_named(&self) -> bool {
        self.url.is_some() || self.url_env.is_some()
    }
}

impl ToolPolicy {
    /// What a restart would do to this tool's calls, if their records were in memory.
    fn harm_of_forgetting(&self) -> Option<&'static str> {
        if self.is_recorded() {
            Some("a restart would let its writes run again")
        } else if self.highest_risk() != Risk::Auto {
            Some("a restart would lose its requests for approval")
        } else {
            None
        }
    }
}

impl fmt::Debug for StorePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorePolicy")
            .field("url_env", &self.url_env)
            .finish_non_exhaustive()
    }
}

impl Policy {
    /// Names the store: `sqlite:PATH`, `postgres://…`, or `memory:` if a restart may forget what was
    /// sent.
    #[must_use]
    pub fn store(mut self, url: impl Into<String>) -> Self {
        self.store = StorePolicy {
            url: Some(url.into()),
            url_env: None,
        };
        self
    }

    /// Complains of what needs a store, for a harness that was given none.
    pub(crate) fn check_without_store<'a>(
        &self,
        tools: impl IntoIterator<Item = &'a ToolDefinition>,
        found: &mut Complaints,
    ) {
        let remedy = StorePolicy::HOW_TO_NAME;
        let mut listed = self.enabled_tools();
        if let Some((name, harm)) =
            listed.find_map(|(name, tool)| Some((name, tool.harm_of_forgetting()?)))
        {
            let message =
                format_args!("none is named, and `{name}` needs one, or {harm}: {remedy}");
            found.about(&["store"]).when(true, "", message);
            return;
        }
        // Each by its name, so that a gateway can withhold just these.
        for ToolDefinition { name, .. } in tools {
            found.about(&["tools", name]).when(
                !self.tools.contains_key(name) && self.is_enabled(name),
                "",
                format_args!(
                    "it is not listed, so its calls wait for review, which needs a store: \
                     list it, or {remedy}"
                ),
            );
        }
    }

    /// The URL of the store that this policy names, or `memory:`. It may hold a password.
    ///
    /// # Errors
    ///
    /// If the variable that `url_env` names is not set.
    pub fn store_url(&self) -> Result<String, StoreError> {
        self.store_url_from(Path::new(""))
    }

    /// As [`store_url`](Self::store_url), with `working_folder` in place of the current one.
    #[doc(hidden)]
    pub fn store_url_from(&self, working_folder: &Path) -> Result<String, StoreError> {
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
                    let path = working_folder.join(self.folder()).join(path);
                    format!("sqlite:{}", path.display())
                }
                _ => url,
            },
        )
    }
}
