use futures_util::FutureExt;
use serde_json::Value;

use super::CallFuture;
use crate::{Failure, ToolCall, ToolOutput};

/// The answer to one [`ToolCall`](crate::ToolCall), whatever became of it.
#[derive(Clone, Debug)]
pub struct ToolResult {
    /// The model's id for the call.
    pub id: Option<String>,
    /// The name of the tool.
    pub name: String,
    /// What became of the call.
    pub outcome: Result<ToolOutput, Failure>,
}

impl ToolResult {
    /// Sends a call, and pairs its outcome with its id and name.
    pub(crate) fn of(
        call: ToolCall,
        send: &dyn Fn(ToolCall) -> CallFuture,
    ) -> impl Future<Output = Self> + Send + use<> {
        let (id, name) = (call.context.id.clone(), call.name.clone());
        send(call).map(|outcome| Self { id, name, outcome })
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.outcome.is_err()
    }

    /// The result as a model should read it: the notes and the value, or the failure's code, its
    /// cause and the next step.
    pub fn text(&self) -> String {
        let output = match &self.outcome {
            Ok(output) => output,
            Err(failure) => return format!("Error {failure}"),
        };
        let value = match output.value() {
            Value::String(text) => text.clone(),
            value => value.to_string(),
        };
        output.notes().chain([value]).collect::<Vec<_>>().join("\n")
    }
}
