//! What became of a call, as an MCP result.

use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, ErrorCode, ServerResult},
};
use serde::Deserialize;
use serde_json::Value;

use super::{notice, remote_tool::RemoteTool};
use crate::{
    Code, Failure, ToolOutput,
    mcp::{fault, tool_result::UnsuccessfulAnswer},
};

pub(super) fn output(output: &ToolOutput, tool: Option<&RemoteTool>) -> CallToolResult {
    let value = output.value();
    // The harness's own tools, and an operator who settles a call, give plain values.
    let is_whole = tool.is_some() && value["content"].is_array() && value["isError"] != true;
    let whole = is_whole
        .then(|| CallToolResult::deserialize(value).ok())
        .flatten();
    let mut result = whole.unwrap_or_else(|| match value {
        Value::String(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Value::Object(_) => CallToolResult::structured(value.clone()),
        _ => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
    });
    let notes: Vec<_> = output.notes().collect();
    result.content.extend(notes.iter().map(ContentBlock::text));
    for (key, applies) in [
        ("replayed", output.is_replay()),
        ("edited", output.edited_arguments().is_some()),
        ("degraded", output.is_degraded()),
    ] {
        if applies {
            label(&mut result, key, true);
        }
    }

    // A status check, an operator or a fallback may have supplied the result. If it does not fit
    // the tool's outputSchema, a client would discard it unless it comes as an error.
    match tool.filter(|tool| !notes.is_empty() || !tool.is_read) {
        Some(tool) if tool.check(&result).is_err() => misfit(result, tool),
        _ if notes.is_empty() => result,
        _ => {
            notice::add(&mut result, &notes.join("\n"));
            result
        }
    }
}

fn misfit(mut result: CallToolResult, tool: &RemoteTool) -> CallToolResult {
    let cause = "what follows is not in the tool's usual form";
    let misfit = match tool.is_read {
        true => Failure::new(Code::InvalidResult, cause)
            .with_next_step("Nothing was changed. Use it as far as it goes."),
        false => Failure::new(Code::ResultUnavailable, cause)
            .with_next_step("The action is done. Do not repeat it."),
    };
    let mut error = failure(&misfit);
    error.content.append(&mut result.content);
    error
}

pub(super) fn failure(failure: &Failure) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(format!("Error {failure}"))]);
    if let Some(UnsuccessfulAnswer::Error(reported)) = fault::source(failure) {
        // Its text is in the failure's message, unless another failure has taken its place.
        let is_new = |block: &&ContentBlock| {
            block
                .as_text()
                .is_none_or(|block| !failure.message().contains(&block.text))
        };
        result
            .content
            .extend(reported.content.iter().filter(is_new).cloned());
        result.structured_content = reported.structured_content.clone();
        result.meta = reported.meta.clone();
    }
    label(&mut result, "code", failure.code().as_str());
    if let Some(id) = failure.request_id() {
        label(&mut result, "request-id", id);
    }
    if let Some(wait) = failure.retry_after() {
        label(
            &mut result,
            "retry-after-ms",
            u64::try_from(wait.as_millis()).unwrap_or(u64::MAX),
        );
    }
    result
}

/// Like [`failure`], but what the client's program must act on stays in the protocol's own form.
pub(super) fn failure_or_request(
    failed: &Failure,
    tool: Option<&RemoteTool>,
    had_input: bool,
) -> Result<ServerResult, ErrorData> {
    if let Some(UnsuccessfulAnswer::InputRequired(asked)) = fault::source(failed) {
        return Ok(asked.clone().into());
    }
    let is_for_program = |error: &&ErrorData| match error.code {
        ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY | fault::URL_ELICITATION_REQUIRED => true,
        ErrorCode::INVALID_PARAMS => had_input,
        _ => false,
    };
    if let Some(error) = fault::source(failed).filter(is_for_program) {
        return Err(error.clone());
    }
    let mut result = failure(failed);
    // A tool's own error may have structured content, which says nothing of a doubt or an edit.
    if tool.is_some_and(|tool| tool.takes_notice) {
        notice::add(&mut result, &format!("Error {failed}"));
    }
    Ok(result.into())
}

/// The failure of anything but a tool call. A server's own error passes unchanged.
pub(super) fn protocol_error(failure: Failure) -> ErrorData {
    match fault::source::<ErrorData>(&failure) {
        Some(error) => error.clone(),
        None => {
            ErrorData::internal_error(format!("{}: {}", failure.code(), failure.message()), None)
        }
    }
}

fn label(result: &mut CallToolResult, key: &str, value: impl Into<Value>) {
    let meta = result.meta.get_or_insert_default();
    meta.insert(format!("tower-harness/{key}"), value.into());
}
