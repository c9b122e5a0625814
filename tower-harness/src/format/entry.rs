use std::fmt;

use serde_json::{Value, json};

use super::{Format, FormatError, custom, dialect::is_object, node::Node};
use crate::ToolCall;

/// One thing that happened in a conversation.
#[derive(Clone)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "users build and match `Call` as it is"
)]
pub enum Entry {
    /// The user said something.
    User(String),
    /// The model said something.
    Text(String),
    /// The model called a tool.
    Call(ToolCall),
    /// A tool answered.
    Result(RecordedResult),
}

/// A tool's answer, as a conversation holds it.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedResult {
    /// The id of its call. Ids can be absent, and can recur.
    pub id: Option<String>,
    /// The name of the tool, if the message has it.
    pub name: Option<String>,
    /// What the model was shown.
    pub text: String,
    /// Whether it is marked as an error. OpenAI's formats have no such mark.
    pub is_error: bool,
}

/// Reads one message of a conversation, in any [`Format`].
///
/// Instructions, reasoning and the provider's own tools yield nothing. Names are as the provider
/// saw them; [`Codec::tool_name`](super::Codec::tool_name) gives the tool behind a stand-in.
pub fn entries(message: &Value) -> Result<Vec<Entry>, FormatError> {
    let node = Node::root(message).object()?;
    format_of(message).dialect().read_message(&node)
}

/// Where formats overlap, as in a message of plain text, they mean the same.
fn format_of(message: &Value) -> Format {
    let has = |key| !message[key].is_null();
    let mut blocks = message["content"].as_array().into_iter().flatten();
    if has("parts") {
        Format::Gemini
    } else if has("tool_calls") || has("function_call") || message["role"] == "tool" {
        Format::ChatCompletions
    } else if blocks.any(|block| block["type"] == "tool_use" || block["type"] == "tool_result") {
        Format::Anthropic
    } else if has("type") && !has("role") && (!has("content") || message["type"] == "reasoning") {
        Format::Responses
    } else {
        Format::ChatCompletions
    }
}

impl Entry {
    /// A call in a namespace is not one to the tool of the same name outside it.
    pub(super) fn call(
        id: &Node<'_>,
        namespace: Option<&str>,
        name: &Node<'_>,
        arguments: &Node<'_>,
    ) -> Result<Self, FormatError> {
        let name = name.required_str()?;
        let name = namespace.map_or_else(|| name.to_owned(), |space| format!("{space}.{name}"));
        let mut call = match arguments.value {
            // Written out again, it would pass for the model's own text, digit for digit.
            Value::Object(_) => ToolCall::new(name, arguments.value.clone()),
            _ => ToolCall::from_text(name, arguments.text()),
        };
        call.context.id = id.label();
        Ok(Self::Call(call))
    }

    /// A call to one of OpenAI's custom tools, which has a `name` and any text as its `input`.
    pub(super) fn custom_call(
        id: &Node<'_>,
        namespace: Option<&str>,
        call: &Node<'_>,
    ) -> Result<Self, FormatError> {
        let (name, input) = (call.get("name"), call.get("input"));
        match input.str().filter(|text| !is_object(text)) {
            Some(text) => {
                let arguments = json!({custom::ARGUMENT: text});
                Self::call(id, namespace, &name, &Node::root(&arguments))
            }
            None => Self::call(id, namespace, &name, &input),
        }
    }

    /// What the speaker of `message` said.
    pub(super) fn said(message: &Node<'_>, text: String) -> Result<Option<Self>, FormatError> {
        let role = message.get("role");
        match role.required_str()? {
            "user" => Ok(Some(Self::User(text))),
            "assistant" => Ok((!text.is_empty()).then_some(Self::Text(text))),
            "system" | "developer" => Ok(None),
            _ => Err(role.expected("user, assistant, tool, system or developer")),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(_) => f.write_str("User(..)"),
            Self::Text(_) => f.write_str("Text(..)"),
            Self::Call(call) => call.fmt(f),
            Self::Result(result) => result.fmt(f),
        }
    }
}

impl fmt::Debug for RecordedResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordedResult")
            .field("id", &self.id)
            .field("name", &self.name)
            .field("is_error", &self.is_error)
            .finish_non_exhaustive()
    }
}
