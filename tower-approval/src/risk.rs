use std::fmt;

use serde::{Deserialize, Serialize};

/// What it takes for a call to run. Stricter risks compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    /// Nothing: it runs.
    Auto,
    /// A yes to a summary.
    Confirm,
    /// A person who was shown the full arguments and may edit them.
    Review,
}

impl Risk {
    /// The stable, lowercase name.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Confirm => "confirm",
            Self::Review => "review",
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
