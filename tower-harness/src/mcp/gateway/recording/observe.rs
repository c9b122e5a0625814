//! Passes a call to its server as it came, and the answer back.

use std::{future::pending, time::Duration};

use futures_util::future::Either;
use rmcp::{ErrorData, model::ServerResult};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tower_schema::numbers;

use super::{
    super::{remote_tool::CallAttachment, render},
    RecordedCall,
    reply::own_error,
};
use crate::{
    Code, Failure, Policy, ToolCall, call::Arguments, mcp::tool_result, policy::ToolPolicy,
};

/// How long a call goes on once its client has left or the gateway is stopping, so that the
/// recording can say how it ended.
const LAST_CHANCE: Duration = Duration::from_secs(30);
/// How long a server that answers nothing may be at work on a call, before it is said to hang.
const WORKING_TIME: Duration = Duration::from_mins(15);

/// What is left of `policy` at a gateway that only observes: its servers, its callers, and which
/// tools are switched off. The store is not opened, and nobody is notified.
pub fn observing(policy: &Policy) -> Policy {
    let mut bare = policy.clone().store("memory:");
    bare.notify.clear();
    for (name, tool) in &mut bare.tools {
        *tool = ToolPolicy::read().enabled(policy.is_enabled(name));
    }
    bare
}

impl RecordedCall {
    /// `target` is `None` if no server has the tool.
    pub(in super::super) async fn pass_through(
        &self,
        call: ToolCall,
        target: Option<CallAttachment>,
        deadline: Option<Instant>,
    ) -> Result<ServerResult, ErrorData> {
        let unknown = || Failure::new(Code::UnknownTool, "there is no such tool");
        let checked = target.ok_or_else(unknown);
        let (target, arguments) = match checked.and_then(|it| Ok((it, exact(call.arguments)?))) {
            Ok(checked) => checked,
            Err(failure) => {
                self.end(&Err(failure.clone()));
                return Ok(render::failure(&failure).into());
            }
        };
        tracing::debug!(tool = call.name, "passing a call straight through");
        let answer = self.attempt(exchange(&target, &arguments, deadline)).await;
        self.end_observed();
        match answer {
            Ok(
                answer @ (ServerResult::CallToolResult(_) | ServerResult::InputRequiredResult(_)),
            ) => Ok(answer),
            Ok(other) => tool_result::success(other).map(Into::into),
            Err(failure) => Err(failure),
        }
        .map_err(|failure| match own_error(&failure) {
            Some(error) => error.clone(),
            None => ErrorData::internal_error(failure.message().to_owned(), None),
        })
    }
}

/// A number that rmcp would round is refused, or the server would act on another order or amount.
fn exact(arguments: Arguments) -> Result<Value, Failure> {
    let invalid = |cause: String| Failure::new(Code::InvalidArguments, cause);
    match arguments {
        Arguments::Parsed(value) => Ok(value),
        Arguments::Text(text) => {
            numbers::check_text(&text)?;
            serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))
        }
        Arguments::Unusable(cause) => Err(invalid(cause)),
    }
}

/// One request, with no limit on its time but the client's own.
async fn exchange(
    target: &CallAttachment,
    arguments: &Value,
    deadline: Option<Instant>,
) -> Result<ServerResult, Failure> {
    let (origin, write) = (Some(&*target.origin), target.write.as_deref());
    let sent =
        (target.called).exchange(arguments, Some(&target.input), origin, write, WORKING_TIME);
    let sent = match deadline {
        Some(at) => Either::Left(tower_deadline::scope(at, tower_deadline::within(sent))),
        None => Either::Right(async { Ok(sent.await) }),
    };
    let unwanted = async {
        match write {
            Some(write) => write.abandoned.cancelled().await,
            None => pending().await,
        }
        sleep(LAST_CHANCE).await;
    };
    let late = || Failure::new(Code::Timeout, "the server did not answer in time");
    tokio::select! {
        answer = sent => answer.unwrap_or_else(|_| Err(late())),
        () = unwanted => Err(late()),
    }
}
