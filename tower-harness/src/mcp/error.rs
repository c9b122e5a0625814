use std::fmt;

use tower_state_store::StoreError;

use crate::{BuildError, Failure, policy::PolicyError};

/// Why a gateway cannot start, or servers cannot be asked for their tools. It holds no secret.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The policy is unsafe, or does not fit the servers' tools.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The store cannot be opened.
    #[error(transparent)]
    Store(StoreError),
    /// A setting, or the environment variable that it names, cannot be used.
    #[error("{key}: {cause}")]
    Setting {
        /// Its path, such as `servers.shop.url`.
        key: String,
        /// What is wrong.
        cause: String,
    },
    /// A server could not be asked for its tools.
    #[error("server {name:?}: {}", failure.message())]
    Server {
        /// Its name in the policy.
        name: String,
        /// What went wrong.
        failure: Failure,
    },
    /// Two servers offer the same tool.
    #[error(
        "servers {first:?} and {second:?} both offer {tool:?}; \
         set `prefix` in the table of one, such as prefix = \"{second}_\""
    )]
    Clash {
        /// The name.
        tool: String,
        /// The server that has it.
        first: String,
        /// The server that wants it too.
        second: String,
    },
}

impl SetupError {
    pub(super) fn setting(key: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::Setting {
            key: key.to_string(),
            cause: cause.to_string(),
        }
    }
}

impl From<BuildError> for SetupError {
    fn from(error: BuildError) -> Self {
        match error {
            BuildError::Policy(error) => Self::Policy(error),
            BuildError::Store(error) => Self::Store(error),
        }
    }
}

// `main` prints an error with `Debug`, and a person has to read this one.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
