//! Makes sure that no call in a recording is passed over in silence.
//!
//! The formats skip what they do not know, as a live reply needs. In a recording, that may be a call.

use anyhow::{Result, ensure};
use serde_json::Value;

/// Types of item or block that are read, hold no call, or are a tool that the provider itself runs.
const TYPES: &str = "audio code_interpreter_call compaction container_upload custom_tool_call \
    custom_tool_call_output document file file_search_call function_call function_call_output \
    image image_generation_call image_url input_audio input_file input_image input_text \
    mcp_list_tools message output_text reasoning reasoning_text redacted_thinking refusal \
    search_result server_tool_use text thinking tool_result tool_use web_search_call \
    bash_code_execution_tool_result code_execution_tool_result \
    text_editor_code_execution_tool_result tool_search_tool_result web_fetch_tool_result \
    web_search_tool_result";

/// The same for Gemini's parts, which are told by a key.
const PARTS: &str = "codeExecutionResult code_execution_result executableCode executable_code fileData \
    file_data functionCall function_call functionResponse function_response inlineData inline_data \
    text thought thoughtSignature thought_signature";

/// Returns the message if the formats read it whole, or says what in it is not known.
pub(super) fn known(message: &Value) -> Result<&Value> {
    if let Some(kind) = message["type"].as_str() {
        ensure!(
            !message["role"].is_null() || lists(TYPES, kind),
            "the type {kind:?} is not one that can be replayed"
        );
    }
    // A tool's result may be any list.
    let blocks = message["content"]
        .as_array()
        .filter(|_| message["role"] != "tool");
    for (index, block) in blocks.into_iter().flatten().enumerate() {
        let kind = block["type"].as_str().unwrap_or_default();
        ensure!(
            block.is_string() || lists(TYPES, kind),
            "/content/{index} has the type {kind:?}, which is not one that can be replayed"
        );
    }
    for (index, part) in message["parts"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let is_known = PARTS.split_whitespace().any(|key| !part[key].is_null());
        ensure!(
            is_known,
            "/parts/{index} is not a part that can be replayed"
        );
    }
    for (key, value) in message.as_object().into_iter().flatten() {
        let lowercase = key.to_lowercase();
        let may_be_calls = lowercase.contains("call") || lowercase.contains("invocation");
        let is_read = key == "tool_calls" || value.as_array().is_none_or(Vec::is_empty);
        ensure!(
            !may_be_calls || is_read,
            "/{key} may hold calls, and is not read; use `tool_calls`"
        );
    }
    Ok(message)
}

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}
