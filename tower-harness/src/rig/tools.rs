//! Tools that were written for rig, as a harness calls them.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use rig_core::{
    completion::ToolDefinition as RigDefinition,
    tool::{
        DynamicTool, ErasedTool, Tool as RigTool, ToolContext, ToolExecutionError, ToolOutput,
        tool_definition,
    },
};
use serde_json::Value;
use tower::service_fn;

use super::{content, errors::classify};
use crate::{Invocation, Tool, ToolDefinition};

/// One of rig's tools, to give to a [`HarnessBuilder`](crate::HarnessBuilder).
///
/// It gets the prompt's `ToolContext`. The model reads what rig would have shown it of an error.
/// `invalid_args` and `refused` say that nothing happened. Any other error leaves a write in doubt,
/// also one that rig calls retryable, such as a timeout.
pub fn tool(tool: impl RigTool + 'static) -> Tool {
    let (definition, tool) = (tool_definition(&tool), Arc::new(tool));
    adapt(definition, move |mut context, arguments| {
        let tool = tool.clone();
        async move {
            let result = tool.execute(arguments.to_string(), &mut context).await;
            result.into_result()
        }
        .boxed()
    })
}

/// As [`tool`], for one that is defined at run time.
pub fn dynamic_tool(tool: DynamicTool) -> Tool {
    adapt(tool.definition(), move |mut context, arguments| {
        let tool = tool.clone();
        async move { tool.execute_with(&mut context, arguments).await }.boxed()
    })
}

type Execution = BoxFuture<'static, Result<ToolOutput, ToolExecutionError>>;

fn adapt(
    tool: RigDefinition,
    execute: impl Fn(ToolContext, Value) -> Execution + Clone + Send + Sync + 'static,
) -> Tool {
    let definition = ToolDefinition {
        // rig checks nothing against a schema, so one that works there may be untidy.
        is_foreign: true,
        ..ToolDefinition::new(tool.name.as_str(), tool.description, tool.parameters)
    };
    let service = service_fn(move |call: Invocation| {
        let context = call.attachment::<ToolContext>().cloned();
        execute(context.unwrap_or_default(), call.arguments().clone())
            .map(|result| result.map(|it| content::to_value(&it)).map_err(classify))
    });
    Tool::from_service(definition, service)
}
