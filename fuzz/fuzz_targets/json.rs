//! What models write: argument text, coercion, replies, transcripts and tool lists.

#![no_main]

use std::sync::LazyLock;

use fuzz::{spell, splice};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use tower_harness::{
    ToolCall, ToolDefinition,
    format::{Codec, Entry, Format, definitions, entries},
};
use tower_schema::{Limits, Schema};

const WORDS: &str = r##"null|true|{}|[]|""|é|\u0061|9007199254740993|e308|"a":|"id":|"type":|"role":|"name":|"content":|"text":|"parts":|"arguments":|"user"|"tool"|"tool_result"|"function_call"|{"name":"t","parameters":|"properties":|"anyOf":|{"$ref":"#"}"##;

static INTEGER: LazyLock<Schema> = LazyLock::new(|| Schema::of::<i64>().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = spell(bytes, WORDS);
    arguments_keep_their_meaning(&text);
    if let Ok(tools) = definitions(&json!([serde_json::from_str::<Value>(&text).ok()]))
        && let Ok(codec) = Codec::new(Format::Gemini, &tools)
    {
        assert_eq!(definitions(codec.tools()).unwrap().len(), tools.len());
    }
    let _ = no_call_is_lost(&mut Unstructured::new(bytes));
});

fn arguments_keep_their_meaning(text: &str) {
    if let Ok(value) = Limits::new().parse(text) {
        let plain = serde_json::from_str(text).ok();
        assert_eq!(plain.unwrap_or(json!({})), value);
        assert_eq!(Limits::new().parse(&value.to_string()).unwrap(), value);
    }
    if let Ok(number) = INTEGER.coerce(&text.into()) {
        assert_eq!(number.to_string(), text);
    }
}

fn count_calls(messages: &[Value]) -> usize {
    let read = messages.iter().flat_map(|it| entries(it).unwrap());
    read.filter(|it| matches!(it, Entry::Call(_))).count()
}

/// The calls of a damaged reply are those that the next request will say were made.
fn no_call_is_lost(input: &mut Unstructured<'_>) -> Result<()> {
    use Format::*;
    let format = *input.choose(&[ChatCompletions, Responses, Anthropic, Gemini])?;
    let tool = ToolDefinition::new("find", "", json!({"type": "object"}));
    let codec = Codec::new(format, &[tool]).unwrap();
    let calls = ["a", "b"].map(|id| ToolCall::new("find", json!({"q": 1})).with_id(id));
    let sent = codec.write_calls(&calls);
    let body = match format {
        ChatCompletions => json!({"choices": [{"message": sent[0]}]}),
        Responses => json!({"output": sent}),
        Anthropic => sent[0].clone(),
        _ => json!({"candidates": [{"content": sent[0]}]}),
    };
    assert_eq!(codec.read_reply(&body).unwrap().calls().len(), 2);

    let text = splice(input, &body.to_string(), WORDS)?;
    if let Ok(body) = serde_json::from_str(&text)
        && let Ok(reply) = codec.read_reply(&body)
    {
        assert_eq!(count_calls(&reply.messages), reply.calls().len(), "{text}");
    }
    Ok(())
}
