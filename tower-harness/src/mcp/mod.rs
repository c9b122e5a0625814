//! The harness on the Model Context Protocol.

#![allow(dead_code, unused_imports)]

mod environment;
mod error;
mod fault;
mod starter;
mod upstream;

use rmcp::{
    ErrorData,
    model::{ErrorCode, Implementation},
};

pub use self::{
    error::SetupError,
    starter::{StarterPolicy, parse_servers},
};
use crate::ToolDefinition;

/// The `_meta` key that gives the milliseconds that a request has left. The gateway honours it, and
/// sets it for its servers.
pub const TIMEOUT_KEY: &str = "tower-harness/timeout-ms";

fn implementation() -> Implementation {
    Implementation::new("tower-harness", env!("CARGO_PKG_VERSION"))
}

fn no_such_method(method: &str) -> ErrorData {
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method.to_owned(), None)
}

/// What the harness needs to know of `tool`, which is not its annotations.
fn definition(name: String, tool: &rmcp::model::Tool) -> ToolDefinition {
    let description = tool.description.as_deref().unwrap_or("");
    ToolDefinition::new(name, description, tool.schema_as_json_value())
}
