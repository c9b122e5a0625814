//! Tool definitions, calls and results, as each model provider writes them.
//!
//! A [`Codec`] serves an agent loop. [`definitions`] and [`entries`] read tool lists and recorded
//! conversations, in whichever shape they come.
//!
//! ```
//! use serde_json::json;
//! use tower_harness::{ToolDefinition, ToolOutput, ToolResult, format::{Codec, Format}};
//!
//! let clock = ToolDefinition::new("clock", "Tells the time.", json!({"type": "object"}));
//! let codec = Codec::new(Format::Anthropic, &[clock])?;
//! let mut messages = vec![codec.write_user("What time is it?")];
//! let request = json!({"messages": messages, "tools": codec.tools()});
//!
//! // The provider answers:
//! let reply = codec.read_reply(&json!({
//!     "role": "assistant",
//!     "content": [{"type": "tool_use", "id": "toolu_1", "name": "clock", "input": {}}],
//!     "stop_reason": "tool_use",
//! }))?;
//! assert_eq!(reply.calls()[0].name(), "clock");
//!
//! // `run.call_all(reply.calls()).await` gives:
//! let results = [ToolResult {
//!     id: Some("toolu_1".into()),
//!     name: "clock".into(),
//!     outcome: Ok(ToolOutput::new(json!("noon"))),
//! }];
//! messages.extend(reply.messages);
//! messages.extend(codec.write_results(&results));
//! assert_eq!(messages[2]["content"][0]["content"], "noon");
//! # Ok::<(), tower_harness::format::FormatError>(())
//! ```

mod anthropic;
mod arguments;
mod chat;
mod codec;
mod custom;
mod definitions;
mod dialect;
mod entry;
mod error;
mod gemini;
mod names;
mod node;
mod reply;
mod responses;
mod schema;
mod stream;

pub(crate) use self::stream::Assembler;
pub use self::{
    codec::Codec,
    definitions::definitions,
    dialect::Format,
    entry::{Entry, RecordedResult, entries},
    error::FormatError,
    reply::{Finish, Reply, Usage},
    stream::Delta,
};
