//! Reads a server's answer to `tools/call`.

use std::{borrow::Cow, error::Error, fmt};

use rmcp::model::{CallToolResult, ContentBlock, InputRequiredResult, ServerResult};
use serde_json::{Map, Value};
use tower_classify::json::quote_inexact;

use super::fault;
use crate::{Code, Failure};

/// An answer that is not a success, kept whole as its failure's source.
pub(super) enum UnsuccessfulAnswer {
    Error(CallToolResult),
    InputRequired(InputRequiredResult),
}

impl UnsuccessfulAnswer {
    pub(super) fn into_failure(self) -> Failure {
        match &self {
            Self::Error(result) => Failure::new(Code::ToolError, error_text(result)),
            Self::InputRequired(_) => Failure::new(Code::InputRequired, "the tool asks for input"),
        }
        .with_source(self)
    }
}

impl fmt::Display for UnsuccessfulAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server's answer")
    }
}

// Results stay out of logs.
impl fmt::Debug for UnsuccessfulAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for UnsuccessfulAnswer {}

fn error_text(result: &CallToolResult) -> String {
    let texts = result.content.iter().filter_map(ContentBlock::as_text);
    let texts: Vec<_> = texts.map(|block| block.text.as_str()).collect();
    match &result.structured_content {
        _ if !texts.is_empty() => texts.join("\n"),
        Some(value) => value.to_string(),
        None => "the tool reported an error".into(),
    }
}

pub(super) fn success(answer: ServerResult) -> Result<CallToolResult, Failure> {
    match answer {
        ServerResult::CallToolResult(result) if result.is_error == Some(true) => {
            Err(UnsuccessfulAnswer::Error(result).into_failure())
        }
        ServerResult::CallToolResult(result) => Ok(result),
        ServerResult::InputRequiredResult(asked) => {
            Err(UnsuccessfulAnswer::InputRequired(asked).into_failure())
        }
        // How rmcp reads a result that leaves its empty `content` out.
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
            Ok(CallToolResult::default())
        }
        _ => Err(fault::not_a_result()),
    }
}

/// What a serialized result says, without its envelope: the structured content, a lone text (as
/// JSON if it is an object), or else the blocks of content.
pub(super) fn payload(result: &Value) -> Cow<'_, Value> {
    if let Some(structured) = result.get("structuredContent") {
        return Cow::Borrowed(structured);
    }
    let content = &result["content"];
    match content.as_array().map(Vec::as_slice) {
        Some([block]) if block["type"] == "text" => {
            let text = &block["text"];
            let object = text.as_str().and_then(parse_object);
            object.map_or(Cow::Borrowed(text), |object| {
                Cow::Owned(Value::Object(object))
            })
        }
        _ => Cow::Borrowed(content),
    }
}

/// A number that parsing would round becomes a string, since it may be the id that an undo sends.
fn parse_object(text: &str) -> Option<Map<String, Value>> {
    let object = serde_json::from_str(text).ok()?;
    match quote_inexact(text) {
        Cow::Borrowed(_) => Some(object),
        Cow::Owned(quoted) => serde_json::from_str(&quoted).ok(),
    }
}

pub(super) fn to_value(result: &CallToolResult) -> Result<Value, Failure> {
    serde_json::to_value(result).map_err(|error| fault::not_a_result().with_source(error))
}
