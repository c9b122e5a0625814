//! Reads a server's answer to `tools/call`.

use std::{borrow::Cow, error::Error, fmt, time::Duration};

use rmcp::model::{CallToolResult, ContentBlock, CustomResult, InputRequiredResult, ServerResult};
use serde_json::Value;
use tower_classify::warning::WarningLimit;

use super::{CLASS_KEY, fault, packed};
use crate::{
    Class, Code, Failure,
    tool::{classified, json_text::parse_object},
};

const RETRY_AFTER_KEY: &str = "tower-harness/retry-after-ms";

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

/// The tool's own error, with the class that its `_meta` states. That is true of this one request,
/// and maybe not of the client's call, so it is not passed on.
fn reported(mut result: CallToolResult) -> Failure {
    let mut take = |key: &str| result.meta.as_mut()?.remove(key);
    let Some(stated) = take(CLASS_KEY) else {
        return UnsuccessfulAnswer::Error(result).into_failure();
    };
    let wait = take(RETRY_AFTER_KEY).as_ref().and_then(Value::as_u64);
    let mut failure = UnsuccessfulAnswer::Error(result).into_failure();
    if let Some(millis) = wait {
        failure = failure.with_retry_after(Duration::from_millis(millis));
    }
    match stated.as_str().and_then(Class::from_name) {
        Some(class) => classified(failure, class),
        None => {
            static WARNINGS: WarningLimit = WarningLimit::per_minute(1);
            if let Some(suppressed) = WARNINGS.admit() {
                tracing::warn!(
                    suppressed,
                    "ignored a {CLASS_KEY} that is not retryable, fatal or ambiguous"
                );
            }
            failure
        }
    }
}

fn error_text(result: &CallToolResult) -> String {
    let texts = result.content.iter().filter_map(ContentBlock::as_text);
    let texts: Vec<_> = texts.map(|block| block.text.as_str()).collect();
    match &result.structured_content {
        _ if !texts.is_empty() => texts.join("\n"),
        Some(value) => value.to_string(),
        None => "the tool reported an error".into(),
    }
}

pub(super) fn success(mut answer: ServerResult) -> Result<CallToolResult, Failure> {
    if let ServerResult::CallToolResult(result) = &mut answer {
        result.structured_content.take_if(|value| value.is_null());
    }
    match answer {
        ServerResult::CallToolResult(result) if result.is_error == Some(true) => {
            Err(reported(result))
        }
        ServerResult::CallToolResult(result) => Ok(result),
        ServerResult::InputRequiredResult(asked) => {
            Err(UnsuccessfulAnswer::InputRequired(asked).into_failure())
        }
        // How rmcp reads a result that leaves its empty `content` out.
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
            Ok(CallToolResult::default())
        }
        ServerResult::CustomResult(CustomResult(Value::Object(members)))
            if members.keys().eq(["_meta"]) =>
        {
            Ok(CallToolResult::default())
        }
        _ => Err(fault::not_a_result()),
    }
}

/// What a serialized result says, without its envelope: the structured content, a lone text (as
/// JSON if it is an object), or else the blocks of content.
pub(super) fn payload(result: &Value) -> Cow<'_, Value> {
    if let Some(structured) = result.get("structuredContent").filter(|it| !it.is_null()) {
        return packed::tree(structured).unwrap_or(Cow::Borrowed(&Value::Null));
    }
    let content = &result["content"];
    match content.as_array().map(Vec::as_slice) {
        Some([block]) if block["type"] == "text" => {
            let text = &block["text"];
            let object = text
                .as_str()
                .filter(|it| packed::may_parse(it))
                .and_then(parse_object);
            object.map_or(Cow::Borrowed(text), |object| {
                Cow::Owned(Value::Object(object))
            })
        }
        _ => Cow::Borrowed(content),
    }
}

pub(super) fn to_value(result: &CallToolResult) -> Result<Value, Failure> {
    serde_json::to_value(result).map_err(|error| fault::not_a_result().with_source(error))
}
