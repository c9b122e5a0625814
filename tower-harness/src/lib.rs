#![doc = include_str!("../README.md")]

mod builder;
mod call;
mod definition;
mod dispatch;
mod durable;
pub mod format;
mod harness;
mod intent;
mod invocation;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod model;
mod output;
pub mod policy;
mod result;
#[cfg(feature = "web")]
mod review_page;
mod run;
mod settle;
mod spec;
mod stack;
mod status_tool;
mod tool;
mod toolbox;

pub use builder::{BuildError, HarnessBuilder};
pub use call::ToolCall;
pub use definition::ToolDefinition;
pub use durable::Workflow;
pub use harness::Harness;
pub use invocation::Invocation;
pub use output::ToolOutput;
pub use policy::Policy;
pub use result::ToolResult;
pub use run::{ReportedCall, Run, RunReport};
pub use settle::{RecordRef, SettleError};
pub use tool::{Tool, ToolError};
pub use tower_classify::{Class, Code, Effect, Failure};
pub use tower_idempotent::Settlement;
pub use tower_loop_guard::Stop;
pub use tower_saga::{OnFailure, Outcome, RunId, RunStatus};

// The crates whose types a harness takes and gives, so that its user needs no other dependency.
pub use tower_approval as approval;
pub use tower_idempotent as ledger;
pub use tower_saga as saga;
pub use tower_state_store as store;
