//! What each tool does, and what the harness may therefore do with it.
//!
//! A policy file and the builder methods fill the same structs.

mod approval;
mod check;
mod complaints;
mod defaults;
mod error;
mod error_rule;
mod file;
mod gateway;
mod identity;
mod notify;
mod oauth;
mod review;
#[cfg(feature = "web")]
mod reviewers;
mod risk_rule;
mod run;
mod server;
mod stated;
mod store;
mod tool;
mod tool_check;
mod undo;

use std::collections::BTreeMap;

use serde::Deserialize;
pub use tower_approval::Risk;
use tower_schema::Limits;

use self::file::Origin;
#[cfg(any(feature = "mcp", feature = "notify"))]
pub(crate) use self::oauth::is_loopback;
pub use self::{
    approval::ApprovalPolicy,
    defaults::ToolDefaults,
    error::{Fault, PolicyError},
    error_rule::ErrorRule,
    gateway::GatewayPolicy,
    identity::{Identity, Scope},
    notify::{NoticeKind, NotifyPolicy},
    oauth::{Grant, OAuthPolicy},
    review::{ReviewPolicy, Reviewable},
    risk_rule::RiskRule,
    run::{ModelPolicy, RunPolicy},
    server::ServerPolicy,
    store::StorePolicy,
    tool::ToolPolicy,
    undo::UndoArgument,
};
pub(crate) use self::{complaints::Complaints, error_rule::compile_regex};

/// The rules for every run and every tool.
///
/// ```
/// use tower_harness::policy::{Policy, Risk, ToolPolicy};
///
/// let built = Policy::new()
///     .tool("issue_refund", ToolPolicy::write(Risk::Review).identity(["order_id"]));
///
/// let parsed: Policy = r#"
///     [tools.issue_refund]
///     effect = "write"
///     risk = "review"
///     identity = ["order_id"]
/// "#.parse()?;
///
/// assert_eq!(built.tools, parsed.tools);
/// # Ok::<(), tower_harness::policy::PolicyError>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The budgets of a run.
    pub run: RunPolicy,
    /// Calls to the model.
    pub model: ModelPolicy,
    /// Where records are kept.
    pub store: StorePolicy,
    /// Waiting for people.
    pub approval: ApprovalPolicy,
    /// The review page's address, and who may decide on it.
    pub review: ReviewPolicy,
    /// The webhooks that hear of requests and doubts.
    pub notify: Vec<NotifyPolicy>,
    /// The largest arguments that are accepted.
    pub arguments: ArgumentPolicy,
    /// Who may use a gateway over HTTP.
    pub gateway: GatewayPolicy,
    /// The MCP servers behind a gateway, by name.
    pub servers: BTreeMap<String, ServerPolicy>,
    /// What holds for every tool that does not say otherwise.
    pub defaults: ToolDefaults,
    /// The tools, by name, as they were written: [`for_tool`](Self::for_tool) fills the defaults in.
    /// A tool that is not listed is never retried, and every call needs review.
    pub tools: BTreeMap<String, ToolPolicy>,
    #[serde(skip)]
    origin: Option<Origin>,
}

impl Policy {
    /// The defaults, with no tool listed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists a tool.
    #[must_use]
    pub fn tool(mut self, name: impl Into<String>, policy: ToolPolicy) -> Self {
        self.tools.insert(name.into(), policy);
        self
    }
}

/// The `[arguments]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ArgumentPolicy {
    /// The most bytes of JSON. 1 MiB by default.
    pub max_bytes: usize,
    /// The deepest nesting. 64 by default.
    pub max_depth: usize,
}

impl ArgumentPolicy {
    const DEEPEST: usize = 100;

    pub(crate) fn limits(&self) -> Limits {
        Limits::new()
            .max_bytes(self.max_bytes)
            .max_depth(self.max_depth.min(Self::DEEPEST))
    }
}

impl Default for ArgumentPolicy {
    fn default() -> Self {
        Self {
            max_bytes: 1 << 20,
            max_depth: 64,
        }
    }
}
