//! Anthropic's Messages, where calls and results are blocks of content.

use serde_json::{Value, json};

use super::{
    Entry, Finish, FormatError, RecordedResult, Usage,
    dialect::{Dialect, Envelope, WireCall, WireResult, declaration},
    names,
    node::Node,
};
use crate::ToolDefinition;

/// `input_tokens` leaves out what was cached.
const INPUT: &[&str] = &[
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
];

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn allows_id(&self, id: &str) -> bool {
        names::is_plain(id)
    }

    fn allows_argument(&self, name: &str) -> bool {
        names::is_plain(&name.replace('.', "_")) && name.len() <= names::LONGEST
    }

    fn write_tools(&self, tools: Vec<ToolDefinition>) -> Vec<Value> {
        let tool = |tool| declaration(tool, "input_schema");
        tools.into_iter().map(tool).collect()
    }

    fn write_calls(&self, calls: Vec<WireCall>) -> Vec<Value> {
        let call = |call: &WireCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.object()});
        let blocks: Vec<_> = calls.iter().map(call).collect();
        vec![json!({"role": "assistant", "content": blocks})]
    }

    fn write_results(&self, results: Vec<WireResult<'_>>) -> Vec<Value> {
        let result = |result: WireResult<'_>| {
            json!({
                "type": "tool_result",
                "tool_use_id": result.id,
                "content": result.text,
                "is_error": result.is_error,
            })
        };
        let blocks: Vec<_> = results.into_iter().map(result).collect();
        vec![json!({"role": "user", "content": blocks})]
    }

    fn read_message(&self, message: &Node<'_>) -> Result<Vec<Entry>, FormatError> {
        let mut entries = Vec::new();
        for block in message.get("content").required_items()? {
            entries.extend(match block.get("type").required_str()? {
                "text" | "image" | "document" => Entry::said(message, block.get("text").text())?,
                "tool_use" => Some(Entry::call(
                    &block.get("id"),
                    block.get("toolset_name").str(),
                    &block.get("name"),
                    &block.get("input"),
                )?),
                "tool_result" => Some(Entry::Result(RecordedResult {
                    id: block.get("tool_use_id").label(),
                    name: None,
                    text: block.get("content").content_text(),
                    is_error: block.value["is_error"] == true,
                })),
                _ => None,
            });
        }
        Ok(entries)
    }

    fn open<'a>(&self, body: &Node<'a>) -> Result<Envelope<'a>, FormatError> {
        let finish = match body.get("stop_reason").str() {
            Some("end_turn" | "tool_use" | "stop_sequence") => Finish::Complete,
            Some("max_tokens" | "model_context_window_exceeded") => Finish::CutOff,
            Some("refusal") => Finish::Refused,
            Some("pause_turn" | "compaction") => Finish::Paused,
            other => Finish::other(other),
        };
        Ok(Envelope {
            messages: vec![body.clone()],
            finish,
            usage: usage(&body.get("usage")),
        })
    }

    fn echo(&self, message: &Value, calls: &[WireCall]) -> Option<Value> {
        let mut blocks = message["content"].as_array()?.clone();
        // Empty text is refused, and so is an empty message.
        blocks.retain(|block| block["type"] != "text" || block["text"] != "");
        let uses = blocks
            .iter_mut()
            .filter(|block| block["type"] == "tool_use");
        for (block, call) in uses.zip(calls) {
            block["id"] = json!(call.id);
            block["input"] = call.object();
        }
        (!blocks.is_empty()).then(|| json!({"role": "assistant", "content": blocks}))
    }
}

/// The counts at the top leave out some iterations, such as a compaction's. The list has them all.
fn usage(usage: &Node<'_>) -> Option<Usage> {
    let read = |counts: &Node<'_>| Usage::read(counts, INPUT, &["output_tokens"]);
    let iterations = usage.get("iterations").items().unwrap_or_default();
    let sum = iterations.iter().filter_map(read).reduce(|a, b| {
        Usage::new(
            a.input_tokens.saturating_add(b.input_tokens),
            a.output_tokens.saturating_add(b.output_tokens),
        )
    });
    match (read(usage), sum) {
        (Some(top), Some(sum)) => Some(Usage {
            input_tokens: top.input_tokens.max(sum.input_tokens),
            output_tokens: top.output_tokens.max(sum.output_tokens),
            ..top
        }),
        (top, sum) => top.or(sum),
    }
}
