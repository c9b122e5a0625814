#![doc = include_str!("../README.md")]

mod call;
mod durable;
#[doc(hidden)]
pub mod events;
pub mod format;
mod harness;
#[cfg(any(feature = "mcp", feature = "notify"))]
mod http_client;
mod identity;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod model;
#[cfg(feature = "notify")]
mod notify;
pub mod policy;
#[cfg(feature = "rig")]
pub mod rig;
mod rules;
mod run;
mod shares;
mod stack;
mod tool;

#[doc(hidden)]
pub use call::{Host, LateResult};
pub use call::{Invocation, ToolCall, ToolOutput, ToolResult};
pub use durable::{NamedWorkflow, Worker, Workflow};
pub use harness::{Background, BuildError, Harness, HarnessBuilder, RecordRef, Run, SettleError};
pub use policy::Policy;
pub use run::{ReportedCall, RunReport};
pub use tool::{Tool, ToolDefinition, ToolError};
pub use tower_classify::{Class, Code, Effect, Failure};
#[doc(hidden)]
pub use tower_classify::{text::shorten, warning::WarningLimit};
pub use tower_deadline::progress;
pub use tower_idempotent::Settlement;
pub use tower_loop_guard::Stop;
pub use tower_saga::{OnFailure, Outcome, RunId, RunStatus};
#[doc(hidden)]
pub use tower_schema::numbers;

// The crates whose types a harness takes and gives, so that its user needs no other dependency.
pub use tower_approval as approval;
pub use tower_idempotent as ledger;
pub use tower_saga as saga;
pub use tower_state_store as store;
