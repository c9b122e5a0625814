//! What came back for a call, in a form from which a replay gets the same again.

use std::{ops::Not, time::Duration};

use rmcp::{ErrorData, ServiceError, model::ServerResult};
use serde::{Deserialize, Serialize};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use crate::{Class, Code, Failure, ToolOutput, mcp::fault};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    /// An MCP result, which may have `isError`.
    Result(Box<RawValue>),
    /// A JSON-RPC error.
    Error(Box<ErrorData>),
    /// The server gave neither.
    Failure(Fault),
    /// The gateway did not send the call.
    Refusal(Fault),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Fault {
    code: String,
    class: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Not::not")]
    allows_retries: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    is_outage: bool,
}

impl Reply {
    pub(super) fn of_server(answer: &Result<ServerResult, Failure>) -> Self {
        let failure = match answer {
            Ok(result) => return Self::result(result),
            Err(failure) => failure,
        };
        match own_error(failure) {
            Some(error) => Self::Error(Box::new(error.clone())),
            None => Self::Failure(failure.into()),
        }
    }

    /// The harness's own tools, a status check and an operator give plain values.
    pub(super) fn of_output(output: &ToolOutput) -> Self {
        match output.value() {
            whole if whole["content"].is_array() => Self::result(whole),
            plain => Self::result(&json!({ "content": [], "structuredContent": plain })),
        }
    }

    fn result(result: &impl Serialize) -> Self {
        match to_raw_value(result) {
            Ok(text) => Self::Result(text),
            Err(_) => Self::Failure((&fault::not_a_result()).into()),
        }
    }

    pub(super) fn to_answer(&self) -> Result<ServerResult, Failure> {
        match self {
            Self::Result(text) => {
                serde_json::from_str(text.get()).map_err(|_| fault::not_a_result())
            }
            Self::Error(error) => Err(fault::of_request(ServiceError::McpError(*error.clone()))),
            Self::Failure(fault) => Err(fault.to_failure()),
            // Nothing happened then, and the later calls of the recording go by that.
            Self::Refusal(fault) => Err(fault.to_failure().never_sent().without_retries()),
        }
    }
}

/// The server's JSON-RPC error for this request. One that is down has failed some other request.
pub(super) fn own_error(failure: &Failure) -> Option<&ErrorData> {
    let is_answer = matches!(
        failure.code(),
        Code::ToolError | Code::Failed | Code::InputRequired
    );
    fault::source(failure).filter(|_| is_answer)
}

impl From<&Failure> for Fault {
    fn from(failure: &Failure) -> Self {
        Self {
            code: failure.code().as_str().to_owned(),
            class: failure.class().as_str().to_owned(),
            message: failure.message().to_owned(),
            retry_after_ms: failure.retry_after().map(millis),
            allows_retries: failure.allows_retries(),
            is_outage: failure.is_outage(),
        }
    }
}

impl Fault {
    fn to_failure(&self) -> Failure {
        let code = Code::from_name(&self.code).unwrap_or(Code::Failed);
        let class = Class::from_name(&self.class).unwrap_or(Class::Ambiguous);
        let mut failure = Failure::new(code, self.message.clone()).with_class(class);
        if let Some(wait) = self.retry_after_ms {
            failure = failure.with_retry_after(Duration::from_millis(wait));
        }
        if !self.allows_retries {
            failure = failure.without_retries();
        }
        if !self.is_outage {
            failure = failure.stopped_by_caller();
        }
        failure
    }
}

pub(super) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
