//! The harness on the Model Context Protocol, built on [`rmcp`].
//!
//! | To | Use |
//! |---|---|
//! | guard an rmcp server of your own | [`Gateway::guard`] |
//! | stand in front of other programs or URLs | [`Gateway::start`] |
//! | give a harness the tools of a server | [`tools`] |
//! | see what a policy's servers offer | [`list_tools`] |
//!
//! ```no_run
//! use rmcp::ServiceExt;
//! use tower_harness::{Policy, mcp::{Gateway, stdio}};
//!
//! # struct Shop;
//! # impl rmcp::ServerHandler for Shop {}
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let shop = Gateway::guard(Shop, Policy::from_file("harness.toml")?).await?;
//! shop.clone().serve(stdio()).await?.waiting().await?;
//! shop.shutdown().await;
//! # Ok(()) }
//! ```

mod allowance;
mod cancel_on_drop;
mod client;
mod departure;
mod environment;
mod error;
mod fault;
mod gateway;
mod listing;
mod oauth;
mod packed;
mod pages;
mod presence;
mod request_text;
mod starter;
mod tool_result;
mod tool_schemas;
mod trace;
mod transport;
mod upstream;
mod weight;

use rmcp::{
    ErrorData,
    model::{ErrorCode, Implementation},
};

pub use self::{
    client::tools,
    error::SetupError,
    gateway::{Caller, Gateway, HttpGateway},
    listing::list_tools,
    transport::stdio,
};
// For the `tower-harness` program's `login` and `init`.
#[doc(hidden)]
pub use self::{
    oauth::{Login, PendingLogin},
    starter::StarterPolicy,
};
// For its `gateway --record` and `replay`.
#[doc(hidden)]
pub use self::gateway::recording;
use crate::ToolDefinition;

/// The `_meta` key that names the run of a call.
pub const RUN_KEY: &str = "tower-harness/run";

/// The HTTP header that names the run of a call whose `_meta` does not.
pub const RUN_HEADER: &str = "tower-harness-run";

/// The `_meta` key that names the turn of a call. A new value says that the user has spoken.
pub const TURN_KEY: &str = "tower-harness/turn";

/// The HTTP header that names the turn of a call whose `_meta` does not.
pub const TURN_HEADER: &str = "tower-harness-turn";

/// The `_meta` key that gives the milliseconds that a request has left. The gateway honours it, and
/// sets it for its servers.
pub const TIMEOUT_KEY: &str = "tower-harness/timeout-ms";

/// The `_meta` key in which a server's error result states its class: `retryable`, `fatal` or
/// `ambiguous`.
pub const CLASS_KEY: &str = "tower-harness/class";

fn implementation() -> Implementation {
    Implementation::new("tower-harness", env!("CARGO_PKG_VERSION"))
}

fn no_such_method(method: &str) -> ErrorData {
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method.to_owned(), None)
}

/// What the harness needs to know of `tool`, which is not its annotations.
fn definition(name: String, tool: &rmcp::model::Tool) -> ToolDefinition {
    let description = tool.description.as_deref().unwrap_or("");
    let mut definition = ToolDefinition::new(name, description, tool.schema_as_json_value());
    definition.is_foreign = true;
    definition
}
