//! A server's tool, as the harness calls it.

use std::{borrow::Cow, pin::pin, sync::Arc, time::Duration};

use rmcp::model::{CallToolRequest, CallToolRequestParams, CallToolResult, ServerResult};
use serde_json::Value;
use tower_classify::warning::WarningLimit;
use tower_schema::Schema;

use super::{
    recording::{RecordedCall, Script},
    rounds::RoundInput,
};
use crate::{
    Code, Failure, Invocation,
    mcp::{
        fault,
        oauth::Renewed,
        packed, tool_result,
        upstream::{Origin, Upstream, WriteControl},
    },
};

/// Keeps the state of a server that is itself a gateway from passing for this one's own.
const ESCAPE: &str = "tower-harness/server/";

pub(super) struct RemoteTool {
    pub(super) upstream: Arc<Upstream>,
    /// Its name at the server, without the prefix.
    pub(super) name: Cow<'static, str>,
    pub(super) is_read: bool,
    pub(super) errors_change_nothing: bool,
    /// Whether its listed `outputSchema` has room for a notice.
    pub(super) takes_notice: bool,
    pub(super) output: Option<Schema>,
    pub(super) timeout: Duration,
    pub(super) warnings: WarningLimit,
}

/// Leads from a harness call back to the client's request.
pub(super) struct CallAttachment {
    pub(super) called: Arc<RemoteTool>,
    pub(super) origin: Arc<Origin>,
    pub(super) input: RoundInput,
    pub(super) write: Option<Arc<WriteControl>>,
    pub(super) recorded: Option<Arc<RecordedCall>>,
}

impl RemoteTool {
    /// The value is the whole MCP result, so that a replay has all of its content.
    pub(super) async fn call(self: Arc<Self>, invocation: Invocation) -> Result<Value, Failure> {
        self.send(invocation).await.inspect_err(|failure| {
            if failure.code() == Code::InvalidResult
                && let Some(suppressed) = self.warnings.admit()
            {
                let (server, tool) = (self.upstream.name.as_str(), &*self.name);
                tracing::warn!(
                    server,
                    tool,
                    suppressed,
                    "a result is not valid MCP, or breaks its outputSchema"
                );
            }
        })
    }

    async fn send(self: &Arc<Self>, invocation: Invocation) -> Result<Value, Failure> {
        if let Some(script) = invocation.attachment::<Script>() {
            return script.play(self).await;
        }
        let attachment = invocation.attachment::<CallAttachment>();
        // A status check or a fallback has the same attachment, but did not ask for the input.
        let own = attachment.filter(|attachment| Arc::ptr_eq(&attachment.called, self));
        let write = attachment
            .and_then(|attachment| attachment.write.as_deref())
            .filter(|_| !self.is_read);
        let origin = attachment.map(|attachment| &*attachment.origin);
        let (arguments, input) = (invocation.arguments(), own.map(|it| &it.input));
        let attempt = pin!(async {
            if !self.is_read {
                self.upstream.check_session().await?;
            }
            self.exchange(arguments, input, origin, write, self.timeout)
                .await
        });
        self.read(match own.and_then(|it| it.recorded.as_ref()) {
            Some(recorded) => recorded.attempt(attempt).await,
            None => attempt.await,
        })
    }

    /// Sends one request. The server is left to work for `timeout`.
    pub(super) async fn exchange(
        &self,
        arguments: &Value,
        input: Option<&RoundInput>,
        origin: Option<&Origin>,
        write: Option<&WriteControl>,
        timeout: Duration,
    ) -> Result<ServerResult, Failure> {
        let mut params = CallToolRequestParams::new(self.name.clone());
        params.arguments = arguments.as_object().cloned();
        if let Some(input) = input {
            params.input_responses = input.responses.clone();
            let state = input.state.as_deref();
            params.request_state = state.map(|it| it.strip_prefix(ESCAPE).unwrap_or(it).to_owned());
        }
        let request = CallToolRequest::new(params).into();
        let mut answer = self
            .upstream
            .exchange(request, origin, write, timeout)
            .await?;
        if let ServerResult::InputRequiredResult(asked) = &mut answer
            && let Some(state) = &mut asked.request_state
            && state.starts_with("tower-harness/")
        {
            state.insert_str(0, ESCAPE);
        }
        Ok(answer)
    }

    /// What the layers make of the server's answer.
    pub(super) fn read(&self, answer: Result<ServerResult, Failure>) -> Result<Value, Failure> {
        let answer = answer.map_err(|failure| match fault::source::<Renewed>(&failure) {
            // A server may pass on the 401 of a service behind it, so a new token resends no write.
            Some(_) if !self.is_read => failure.without_retries(),
            _ => self.own_if_thrown(failure),
        })?;
        let mut result = tool_result::success(answer)?;
        // Null counts as absent, except for a tool that declares it as a result.
        if result.structured_content.is_none()
            && self
                .output
                .as_ref()
                .is_some_and(|schema| schema.check(&Value::Null).is_ok())
        {
            result.structured_content = Some(Value::Null);
        }
        self.check(&result)?;
        tool_result::to_value(&result)
    }

    /// What a handler throws is the tool's own error. But it may be a crash halfway through a write,
    /// of which `errors_change_nothing` must not be believed.
    fn own_if_thrown(&self, failure: Failure) -> Failure {
        let thrown = fault::thrown(&failure);
        (thrown.filter(|_| self.is_read || !self.errors_change_nothing)).unwrap_or(failure)
    }

    pub(super) fn check(&self, result: &CallToolResult) -> Result<(), Failure> {
        let Some(schema) = &self.output else {
            return Ok(());
        };
        let structured = result.structured_content.as_ref().ok_or_else(|| {
            let message = "the result lacks the structured content that the tool declares";
            Failure::new(Code::InvalidResult, message)
        })?;
        schema
            .check(&*packed::tree(structured)?)
            .map_err(|invalid| invalid.into_result_failure())
    }
}
