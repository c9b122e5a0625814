//! The tool calls that the model makes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tool {
    IssueRefund,
    SendReceipt,
}

impl Tool {
    pub(crate) const ALL: [Self; 2] = [Self::IssueRefund, Self::SendReceipt];
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) tool: Tool,
    pub(crate) run: String,
    pub(crate) order: u64,
    pub(crate) cents: u64,
    /// Free text, which the model words anew each time.
    pub(crate) note: String,
    /// Goes out as the `Idempotency-Key` header. The model does not set it.
    #[serde(skip)]
    pub(crate) key: Option<String>,
}
