//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::{
    Entry, Finish, FormatError, RecordedResult, Usage,
    dialect::{Dialect, Envelope, WireCall, WireResult, declaration},
    node::Node,
};
use crate::ToolDefinition;

pub(super) struct Chat;

impl Dialect for Chat {
    fn write_tools(&self, tools: Vec<ToolDefinition>) -> Vec<Value> {
        let tool = |tool| json!({"type": "function", "function": declaration(tool, "parameters")});
        tools.into_iter().map(tool).collect()
    }

    fn write_calls(&self, calls: Vec<WireCall>) -> Vec<Value> {
        let call = |call: &WireCall| {
            let function = json!({"name": call.name, "arguments": call.object_text()});
            json!({"type": "function", "id": call.id, "function": function})
        };
        let calls: Vec<_> = calls.iter().map(call).collect();
        vec![json!({"role": "assistant", "content": null, "tool_calls": calls})]
    }

    fn write_results(&self, results: Vec<WireResult<'_>>) -> Vec<Value> {
        let result = |result: WireResult<'_>| json!({"role": "tool", "tool_call_id": result.id, "content": result.text});
        results.into_iter().map(result).collect()
    }

    fn read_message(&self, message: &Node<'_>) -> Result<Vec<Entry>, FormatError> {
        let content = message.get("content");
        if message.value["role"] == "tool" {
            return Ok(vec![Entry::Result(RecordedResult {
                id: message.get("tool_call_id").label(),
                name: message.get("name").label(),
                text: content.content_text(),
                is_error: false,
            })]);
        }
        if let Some(call) = message.get("function_call").present() {
            return Err(call.error("is deprecated and not read; use `tool_calls`"));
        }
        let text = content.content_text() + &message.get("refusal").text();
        let mut entries = Vec::from_iter(Entry::said(message, text)?);
        for call in message.get("tool_calls").items()? {
            let (id, function) = (call.get("id"), call.get("function"));
            entries.push(match call.get("custom").present() {
                Some(custom) => Entry::custom_call(&id, None, &custom)?,
                None => Entry::call(&id, None, &function.get("name"), &function.get("arguments"))?,
            });
        }
        Ok(entries)
    }

    fn open<'a>(&self, body: &Node<'a>) -> Result<Envelope<'a>, FormatError> {
        let choices = body.get("choices");
        let choice = choices.required_items()?.into_iter().next();
        let choice = choice.ok_or_else(|| choices.error("is empty"))?;
        let message = choice.get("message").object()?;
        let finish = match message.get("refusal").label() {
            Some(_) => Finish::Refused,
            None => finish_of(choice.get("finish_reason").str()),
        };
        Ok(Envelope {
            messages: vec![message],
            finish,
            usage: Usage::read(
                &body.get("usage"),
                &["prompt_tokens"],
                &["completion_tokens"],
            ),
        })
    }

    fn echo(&self, message: &Value, calls: &[WireCall]) -> Option<Value> {
        let mut message = message.as_object()?.clone();
        if calls.is_empty() {
            // An empty list of calls is refused, and so is a message with neither calls nor content.
            message.remove("tool_calls");
            if message.get("content").is_none_or(Value::is_null) {
                message.insert("content".into(), "".into());
            }
        }
        let items = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for (item, call) in items.into_iter().flatten().zip(calls) {
            item["id"] = json!(call.id);
            if item["custom"].is_null() {
                item["type"] = "function".into();
                item["function"]["arguments"] = call.object_text().into();
            }
        }
        Some(message.into())
    }
}

pub(super) fn finish_of(reason: Option<&str>) -> Finish {
    match reason {
        Some("stop" | "tool_calls") => Finish::Complete,
        Some("length") => Finish::CutOff,
        Some("content_filter") => Finish::Refused,
        other => Finish::other(other),
    }
}
