use std::time::Duration;

use serde::Deserialize;

const WAIT: Duration = Duration::from_mins(5);
const EXPIRES_AFTER: Duration = Duration::from_hours(24);

/// The `[approval]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "ApprovalTable")]
#[non_exhaustive]
pub struct ApprovalPolicy {
    /// How long a call waits for a decision before it returns `APPROVAL_PENDING`. Five minutes by
    /// default, and two seconds at an MCP gateway, whose clients have time limits of their own.
    pub wait: Duration,
    /// How long a request, or an approval that was not used, lasts. 24 hours by default.
    pub expires_after: Duration,
    file_has_wait: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ApprovalTable {
    #[serde(with = "humantime_serde")]
    wait: Option<Duration>,
    #[serde(with = "humantime_serde")]
    expires_after: Option<Duration>,
}

impl ApprovalPolicy {
    /// Sets `wait`, unless a file or a program has chosen one.
    #[cfg(feature = "mcp")]
    pub(crate) fn default_wait_to(&mut self, wait: Duration) {
        if !self.file_has_wait && self.wait == WAIT {
            self.wait = wait;
        }
    }
}

impl From<ApprovalTable> for ApprovalPolicy {
    fn from(table: ApprovalTable) -> Self {
        Self {
            wait: table.wait.unwrap_or(WAIT),
            expires_after: table.expires_after.unwrap_or(EXPIRES_AFTER),
            file_has_wait: table.wait.is_some(),
        }
    }
}

impl Default for ApprovalPolicy {
    fn default() -> Self {
        ApprovalTable::default().into()
    }
}
