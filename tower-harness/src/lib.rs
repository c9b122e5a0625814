#![doc = include_str!("../README.md")]

mod call;
mod definition;
pub mod format;
#[cfg(feature = "mcp")]
pub mod mcp;
mod output;
pub mod policy;
mod result;

pub use call::ToolCall;
pub use definition::ToolDefinition;
pub use output::ToolOutput;
pub use policy::Policy;
pub use result::ToolResult;
pub use tower_classify::{Class, Code, Effect, Failure};
