use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    Entry, Finish, FormatError, Usage, anthropic::Anthropic, chat::Chat, gemini::Gemini, names,
    node::Node, responses::Responses,
};
use crate::ToolDefinition;

/// A model provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// OpenAI's Chat Completions, which most other servers also speak.
    ChatCompletions,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `generateContent`.
    Gemini,
}

impl Format {
    pub(super) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::ChatCompletions => &Chat,
            Self::Responses => &Responses,
            Self::Anthropic => &Anthropic,
            Self::Gemini => &Gemini,
        }
    }
}

/// What differs between providers. Every name here is the one on the wire.
pub(super) trait Dialect {
    fn allows_name(&self, name: &str) -> bool {
        names::is_plain(name) && name.len() <= names::LONGEST
    }

    /// Whether a tool's top-level argument may have this name.
    fn allows_argument(&self, _name: &str) -> bool {
        true
    }

    /// Whether results find their calls by id, and not by place.
    fn needs_ids(&self) -> bool {
        true
    }

    fn allows_id(&self, _id: &str) -> bool {
        true
    }

    fn write_tools(&self, tools: Vec<ToolDefinition>) -> Vec<Value>;

    fn write_user(&self, text: &str) -> Value {
        json!({"role": "user", "content": text})
    }

    /// Neither this nor `write_results` is given an empty list.
    fn write_calls(&self, calls: Vec<WireCall>) -> Vec<Value>;

    fn write_results(&self, results: Vec<WireResult<'_>>) -> Vec<Value>;

    fn read_message(&self, message: &Node<'_>) -> Result<Vec<Entry>, FormatError>;

    /// Whether this message's text is part of the answer, and not a remark on the way to it.
    fn is_answer(&self, _message: &Value) -> bool {
        true
    }

    /// Whether this message is a call whose result must be marked as a custom tool's.
    fn is_custom_call(&self, _message: &Value) -> bool {
        false
    }

    fn open<'a>(&self, body: &Node<'a>) -> Result<Envelope<'a>, FormatError>;

    /// A message of a reply, which has been read, in a form that the provider takes back. `calls`
    /// are the ones that were read from it, in order.
    fn echo(&self, message: &Value, calls: &[WireCall]) -> Option<Value>;
}

/// A reply's body, taken apart.
pub(super) struct Envelope<'a> {
    pub(super) messages: Vec<Node<'a>>,
    pub(super) finish: Finish,
    pub(super) usage: Option<Usage>,
}

pub(super) struct WireCall {
    pub(super) id: Option<String>,
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) is_custom: bool,
}

pub(super) struct WireResult<'a> {
    pub(super) id: Option<String>,
    pub(super) name: &'a str,
    pub(super) text: String,
    pub(super) is_error: bool,
    pub(super) is_custom: bool,
}

// Servers parse the calls in a conversation, so one left broken would fail every later request.
impl WireCall {
    pub(super) fn object_text(&self) -> &str {
        if is_object(&self.arguments) {
            &self.arguments
        } else {
            "{}"
        }
    }

    pub(super) fn object(&self) -> Value {
        Value::Object(serde_json::from_str(&self.arguments).unwrap_or_default())
    }
}

pub(super) fn is_object(text: &str) -> bool {
    text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The fields that every provider's definition has. `schema` is the key for the parameters.
pub(super) fn declaration(tool: ToolDefinition, schema: &str) -> Value {
    let mut declaration = json!({"name": tool.name, schema: tool.parameters});
    if !tool.description.is_empty() {
        declaration["description"] = tool.description.into();
    }
    declaration
}
