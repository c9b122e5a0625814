mod arguments;
mod conversations;
mod custom;
mod definitions;
mod properties;
mod replies;
mod schemas;

use serde_json::{Value, json};
use tower_harness::{
    ToolCall, ToolDefinition, ToolOutput, ToolResult,
    format::{Codec, Entry, Format, entries},
};

const FORMATS: [Format; 4] = [
    Format::ChatCompletions,
    Format::Responses,
    Format::Anthropic,
    Format::Gemini,
];

fn tool(name: &str) -> ToolDefinition {
    let parameters = json!({"type": "object", "properties": {"q": {"type": "string"}}});
    ToolDefinition::new(name, "Finds things.", parameters)
}

fn codec(format: Format) -> Codec {
    Codec::new(format, &[tool("find")]).unwrap()
}

fn answer(call: &ToolCall, value: Value) -> ToolResult {
    ToolResult {
        id: call.id().map(Into::into),
        name: call.name().into(),
        outcome: Ok(ToolOutput::new(value)),
    }
}

fn read_all(messages: &[Value]) -> Vec<Entry> {
    let each = messages.iter().map(|message| entries(message).unwrap());
    each.flatten().collect()
}

/// A complete reply that makes these calls: an id, a name and arguments.
fn body(format: Format, calls: &[(Value, &str, Value)]) -> Value {
    let each = |call: fn(&Value, &str, &Value) -> Value| -> Vec<Value> {
        calls
            .iter()
            .map(|(id, name, arguments)| call(id, name, arguments))
            .collect()
    };
    match format {
        Format::ChatCompletions => json!({"choices": [{
            "finish_reason": "tool_calls",
            "message": {"role": "assistant", "content": null, "tool_calls": each(|id, name, arguments| {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
            })},
        }]}),
        Format::Responses => json!({"status": "completed", "output": each(|id, name, arguments| {
            json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": arguments})
        })}),
        Format::Anthropic => json!({
            "role": "assistant",
            "stop_reason": "tool_use",
            "content": each(|id, name, arguments| {
                json!({"type": "tool_use", "id": id, "name": name, "input": arguments})
            }),
        }),
        _ => json!({"candidates": [{
            "finishReason": "STOP",
            "content": {"role": "model", "parts": each(|id, name, arguments| {
                json!({"functionCall": {"id": id, "name": name, "args": arguments}})
            })},
        }]}),
    }
}
