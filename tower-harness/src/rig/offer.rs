//! The harness's tools, as rig calls them.

use std::sync::Arc;

use rig_core::{
    message::ToolName,
    tool::{DynamicTool, ToolContext, ToolExecutionError, ToolOutput},
};

use super::content;
use crate::{
    Class, Run, ToolCall, ToolResult,
    format::{Codec, FormatError, definitions},
};

pub(super) fn tools(run: &Run, codec: &Codec) -> Result<Vec<DynamicTool>, FormatError> {
    let tools = definitions(codec.tools())?.into_iter().filter_map(|tool| {
        let (run, codec) = (run.clone(), codec.clone());
        Some(DynamicTool::new_with_context(
            // `definitions` gives no name that is empty.
            ToolName::new(&tool.name).ok()?,
            tool.description,
            tool.parameters,
            move |context: &mut ToolContext, arguments| {
                let call = codec.with_real_names(ToolCall::new(&tool.name, arguments));
                let result = run.call(with_context(call, context));
                Box::pin(async move { for_rig(&result.await) })
            },
        ))
    });
    Ok(tools.collect())
}

fn with_context(mut call: ToolCall, context: &ToolContext) -> ToolCall {
    call.context.attachment = Some(Arc::new(context.for_dispatch()));
    // A context with no values holds no credentials, so a doubt can be settled without it.
    call.context.needs_attachment = !context.is_empty();
    call
}

fn for_rig(result: &ToolResult) -> Result<ToolOutput, ToolExecutionError> {
    match &result.outcome {
        Ok(output) => Ok(content::blocks(output).unwrap_or_else(|| result.text().into())),
        Err(failure) => Err(ToolExecutionError::other(result.text())
            .with_code(failure.code().to_string())
            .with_retryable(failure.class() == Class::Retryable)
            .with_source(failure.clone())),
    }
}
