use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::FutureExt;
use serde_json::Value;

use crate::{Failure, ToolCall, ToolOutput, stack::OutcomeFuture};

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
    pub(crate) fn of<F: FnOnce(ToolCall) -> OutcomeFuture>(call: ToolCall, send: F) -> Answer {
        let (id, name) = (call.context.id.clone(), call.name.clone());
        Answer {
            id,
            name,
            outcome: send(call),
        }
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

pub(crate) struct Answer {
    id: Option<String>,
    name: String,
    outcome: OutcomeFuture,
}

impl Future for Answer {
    type Output = ToolResult;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        self.outcome.poll_unpin(cx).map(|outcome| ToolResult {
            id: self.id.take(),
            name: mem::take(&mut self.name),
            outcome,
        })
    }
}
