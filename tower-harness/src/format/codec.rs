use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{
    Entry, Format, FormatError, Reply,
    arguments::Renames,
    custom,
    dialect::{WireCall, WireResult},
    names::{self, Ids},
    node::Node,
    schema,
};
use crate::{ToolCall, ToolDefinition, ToolResult};

/// Speaks one [`Format`] about one set of tools. Clones are cheap.
///
/// What a provider would refuse is mended on the way:
///
/// | Given | Sent |
/// |---|---|
/// | A name that it forbids, such as `shop.search` | A stand-in, such as `shop_search_1f0c39ab`. Calls come back under the real name |
/// | An argument's name that Anthropic forbids, such as `filter[id]` | A stand-in. Calls come back with the real name |
/// | A schema with `oneOf`, `anyOf`, `allOf` or `$ref` at its root, or an array with no `items` | A plain object schema. The harness still checks calls against the original |
/// | A call id that is absent, or repeated within a reply | A new one, in the call and in [`Reply::messages`] |
/// | Arguments that are empty or broken | `{}` in [`Reply::messages`]. The call keeps what the model wrote |
/// | A call for Gemini that has no `thoughtSignature` | Google's stand-in for one |
///
/// To offer a tool as one of OpenAI's *custom* tools, leave it out of the codec and add its
/// declaration to the request yourself. A call's text becomes the argument `input`, unless it is a
/// JSON object, which is taken as the arguments. In Responses, the call's id is prefixed with
/// `custom_tool_call:`, by which [`write_results`](Self::write_results) gives its result the right
/// type. The provider never sees the prefix.
#[derive(Clone, Debug)]
pub struct Codec {
    format: Format,
    tools: Arc<Value>,
    /// The real name behind each name on the wire.
    names: Arc<HashMap<String, String>>,
    /// By its real name, each tool that has stand-ins for arguments.
    renames: Arc<HashMap<String, Renames>>,
}

impl Codec {
    /// # Errors
    ///
    /// If two tools would have one name, or a schema does not describe an object.
    pub fn new(format: Format, tools: &[ToolDefinition]) -> Result<Self, FormatError> {
        let mut names = HashMap::new();
        let mut renames = HashMap::new();
        let mut written = Vec::new();
        for (index, tool) in tools.iter().enumerate() {
            let error = |problem: &str| FormatError {
                pointer: format!("/{index}"),
                problem: format!("({:?}) {problem}", tool.name),
            };
            let name = if format.dialect().allows_name(&tool.name) {
                tool.name.clone()
            } else {
                names::alias(&tool.name)
            };
            if names.insert(name.clone(), tool.name.clone()).is_some() {
                return Err(error("has the name of an earlier tool"));
            }
            let (parameters, renamed) = schema::for_provider(format, &tool.parameters)
                .ok_or_else(|| error("must take an object: a model can send nothing else"))?;
            if !renamed.is_empty() {
                renames.insert(tool.name.clone(), renamed);
            }
            written.push(ToolDefinition::new(name, &tool.description, parameters));
        }
        Ok(Self {
            format,
            tools: Arc::new(format.dialect().write_tools(written).into()),
            names: Arc::new(names),
            renames: Arc::new(renames),
        })
    }

    /// The format that it speaks.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The `tools` of a request.
    pub fn tools(&self) -> &Value {
        &self.tools
    }

    /// The tool that the provider knows by this name.
    pub fn tool_name<'a>(&'a self, on_wire: &'a str) -> &'a str {
        self.names.get(on_wire).map_or(on_wire, String::as_str)
    }

    /// The name that the provider knows this tool by, as in a request's `tool_choice`.
    pub fn wire_name<'a>(&'a self, tool: &'a str) -> &'a str {
        if self.names.contains_key(tool) {
            return tool;
        }
        let alias = self.names.get_key_value(&names::alias(tool));
        alias.map_or(tool, |(alias, _)| alias)
    }

    /// Reads the body of a successful response that was not streamed. Of several candidates, it
    /// reads the first.
    pub fn read_reply(&self, body: &Value) -> Result<Reply, FormatError> {
        let dialect = self.format.dialect();
        let root = Node::root(body).object()?;
        if let Some(error) = root.get("error").present() {
            return Err(error.error("says that the request failed"));
        }
        let envelope = dialect.open(&root)?;
        let mut reply = Reply::default().with_finish(envelope.finish);
        reply.usage = envelope.usage;
        let mut ids = Ids::new(self.format, body);
        for message in envelope.messages {
            let mut calls = Vec::new();
            for entry in dialect.read_message(&message)? {
                match entry {
                    Entry::Text(text) if dialect.is_answer(message.value) => {
                        reply.text.push_str(&text)
                    }
                    Entry::Text(_) => {}
                    Entry::Call(call) => calls.push(call),
                    Entry::User(_) | Entry::Result(_) => {
                        return Err(message.error("is not the model's message"));
                    }
                }
            }
            let written = calls.iter().map(|call| self.on_wire(call, &mut ids));
            let written: Vec<_> = written.collect();
            reply.messages.extend(dialect.echo(message.value, &written));
            for (mut call, written) in calls.into_iter().zip(written) {
                call.context.id = match written.id {
                    Some(id) if dialect.is_custom_call(message.value) => Some(custom::marked(&id)),
                    id => id,
                };
                reply = reply.with_call(self.with_real_names(call));
            }
        }
        Ok(reply)
    }

    /// A message from the user.
    pub fn write_user(&self, text: &str) -> Value {
        self.format.dialect().write_user(text)
    }

    /// The messages in which a model makes these calls, to carry a conversation from one provider to
    /// another. Calls with no id are told apart by their place within this turn only.
    pub fn write_calls(&self, calls: &[ToolCall]) -> Vec<Value> {
        if calls.is_empty() {
            return Vec::new();
        }
        let mut ids = Ids::new(self.format, &());
        let calls = calls.iter().cloned().map(|mut call| {
            if let Some(renames) = self.renames.get(&call.name) {
                renames.hide(&mut call);
            }
            self.on_wire(&call, &mut ids)
        });
        self.format.dialect().write_calls(calls.collect())
    }

    /// The messages that answer one turn's calls. Keep the results in the order of the calls.
    pub fn write_results(&self, results: &[ToolResult]) -> Vec<Value> {
        if results.is_empty() {
            return Vec::new();
        }
        let mut ids = Ids::new(self.format, &());
        let results = results.iter().map(|result| {
            let (id, is_custom) = custom::unmarked(result.id.as_deref());
            WireResult {
                id: ids.settle(id),
                name: self.wire_name(&result.name),
                text: result.text(),
                is_error: result.is_error(),
                is_custom,
            }
        });
        self.format.dialect().write_results(results.collect())
    }

    /// A model's call, without the stand-ins for its tool and its arguments.
    pub(crate) fn with_real_names(&self, mut call: ToolCall) -> ToolCall {
        call.name = self.tool_name(&call.name).to_owned();
        if let Some(renames) = self.renames.get(&call.name) {
            renames.restore(&mut call);
        }
        call
    }

    fn on_wire(&self, call: &ToolCall, ids: &mut Ids) -> WireCall {
        let (id, is_custom) = custom::unmarked(call.id());
        WireCall {
            is_custom,
            id: ids.settle(id),
            name: self.wire_name(call.name()).to_owned(),
            arguments: call.arguments_text().unwrap_or_default(),
        }
    }
}
