//! OpenAI's Responses, where a conversation is a flat list of items.

use serde_json::{Value, json};

use super::{
    Entry, Finish, FormatError, RecordedResult, Usage, custom,
    dialect::{Dialect, Envelope, WireCall, WireResult, declaration},
    node::Node,
};
use crate::ToolDefinition;

pub(super) struct Responses;

impl Dialect for Responses {
    fn write_tools(&self, tools: Vec<ToolDefinition>) -> Vec<Value> {
        let tool = |tool| {
            let mut tool = declaration(tool, "parameters");
            tool["type"] = "function".into();
            // Strict mode makes every optional argument required.
            tool["strict"] = false.into();
            tool
        };
        tools.into_iter().map(tool).collect()
    }

    fn write_calls(&self, calls: Vec<WireCall>) -> Vec<Value> {
        let call = |call: &WireCall| {
            if call.is_custom {
                let arguments = call.object();
                let input = arguments[custom::ARGUMENT].as_str();
                return json!({
                    "type": "custom_tool_call",
                    "call_id": call.id,
                    "name": call.name,
                    "input": input.unwrap_or(&call.arguments),
                });
            }
            json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.object_text(),
            })
        };
        calls.iter().map(call).collect()
    }

    fn write_results(&self, results: Vec<WireResult<'_>>) -> Vec<Value> {
        let result = |result: WireResult<'_>| {
            let kind = match result.is_custom {
                true => "custom_tool_call_output",
                false => "function_call_output",
            };
            json!({"type": kind, "call_id": result.id, "output": result.text})
        };
        results.into_iter().map(result).collect()
    }

    fn read_message(&self, item: &Node<'_>) -> Result<Vec<Entry>, FormatError> {
        let entry = match item.get("type").required_str()? {
            "message" => Entry::said(item, item.get("content").content_text())?,
            "function_call" => Some(Entry::call(
                &item.get("call_id"),
                item.get("namespace").str(),
                &item.get("name"),
                &item.get("arguments"),
            )?),
            "custom_tool_call" => Some(Entry::custom_call(
                &item.get("call_id"),
                item.get("namespace").str(),
                item,
            )?),
            "function_call_output" | "custom_tool_call_output" => {
                Some(Entry::Result(RecordedResult {
                    id: item.get("call_id").label(),
                    name: item.get("name").label(),
                    text: item.get("output").content_text(),
                    is_error: false,
                }))
            }
            _ => None,
        };
        Ok(Vec::from_iter(entry))
    }

    // A phase that is not known yet is no answer either.
    fn is_answer(&self, item: &Value) -> bool {
        item["phase"].is_null() || item["phase"] == "final_answer"
    }

    fn is_custom_call(&self, item: &Value) -> bool {
        item["type"] == "custom_tool_call"
    }

    fn open<'a>(&self, body: &Node<'a>) -> Result<Envelope<'a>, FormatError> {
        let messages = body.get("output").required_items()?;
        let refused = messages.iter().any(|item| {
            let mut parts = item.value["content"].as_array().into_iter().flatten();
            parts.any(|part| part["type"] == "refusal")
        });
        let unfinished_call = messages.iter().find_map(|item| {
            let status = item.get("status").str();
            let is_call = item.value["type"] == "function_call" || self.is_custom_call(item.value);
            status.filter(|&status| is_call && status != "completed")
        });
        let reason = body.get("incomplete_details").get("reason").str();
        let finish = match (body.get("status").str(), reason) {
            _ if refused => Finish::Refused,
            (Some("completed"), _) if unfinished_call.is_none() => Finish::Complete,
            (_, Some("max_output_tokens")) => Finish::CutOff,
            (_, Some("content_filter")) => Finish::Refused,
            (status, reason) => Finish::other(reason.or(unfinished_call).or(status)),
        };
        Ok(Envelope {
            messages,
            finish,
            usage: Usage::read(&body.get("usage"), &["input_tokens"], &["output_tokens"]),
        })
    }

    fn echo(&self, item: &Value, calls: &[WireCall]) -> Option<Value> {
        let mut item = item.clone();
        if let [call] = calls {
            item["call_id"] = json!(call.id);
            if !self.is_custom_call(&item) {
                item["arguments"] = call.object_text().into();
            }
        }
        Some(item)
    }
}
