//! `tools/call`, through the harness.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer,
    model::{CallToolRequestParams, ElicitationCapability, ServerResult},
    service::RequestContext,
};
use tokio::time::Instant;

use super::{
    Gateway,
    catalog::Catalog,
    client::Client,
    confirm::Confirmer,
    exchange::Exchange,
    held::RequestOwner,
    recording::Recorder,
    remote_tool::{CallAttachment, RemoteTool},
    render,
    rounds::{self, RoundInput},
};
use crate::{
    Failure, ToolCall,
    mcp::{
        request_text::RequestText,
        trace,
        upstream::{Origin, WriteControl},
    },
};

/// What stays the same from one round of a call to the next.
struct ClientCall {
    catalog: Arc<Catalog>,
    name: String,
    /// `None` for the harness's own tools, and for one that does not exist.
    remote: Option<Arc<RemoteTool>>,
    origin: Arc<Origin>,
    caller: Option<Arc<str>>,
    run: Option<String>,
    turn: Option<u64>,
    deadline: Option<Instant>,
    is_modern: bool,
    write: Option<Arc<WriteControl>>,
    recorder: Option<Recorder>,
}

impl Gateway {
    pub(super) async fn call(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let text = RequestText::take_arguments(&context.extensions);
        let (mut client, events) = Client::new(context, &self.session)?;
        let owner = RequestOwner {
            caller: client.caller.clone(),
            name: params.name.into_owned(),
        };
        let input = RoundInput {
            responses: params.input_responses,
            state: params.request_state,
        };
        if let Some(exchange) = self.hub.held.resume(&owner, &input)? {
            return self.attend(exchange, &client, owner).await;
        }

        let catalog = self.hub.catalog();
        let remote = catalog.remote(&owner.name).cloned();
        if remote.is_none()
            && let Some(failure) = self.hub.sign_in_for(&owner.name)
        {
            return Ok(render::failure(&failure).into());
        }
        // A gateway that only observes does not go by the policy's word that a tool is a read.
        let is_write = self.hub.observes() || remote.as_ref().is_some_and(|tool| !tool.is_read);
        let write = is_write.then(Arc::<WriteControl>::default);
        // Counted before the check, so that a shutdown either waits for this call or refuses it.
        let counted = is_write.then(|| self.hub.writes.token());
        if is_write && self.hub.closing.is_cancelled() {
            tracing::debug!(tool = owner.name, "refused a write during the shutdown");
            let closing = Failure::retryable("the gateway is shutting down");
            return Ok(render::failure(&closing).into());
        }
        let call = ClientCall {
            catalog,
            name: owner.name.clone(),
            remote,
            origin: client.origin.clone(),
            caller: client.caller.clone(),
            run: client.run.take(),
            turn: client.turn,
            deadline: client.deadline,
            is_modern: client.is_modern,
            write: write.clone(),
            recorder: self.hub.recorder.get().cloned(),
        };
        let asked = match text {
            Some(text) => ToolCall::from_text(&owner.name, text),
            None => ToolCall::new(&owner.name, params.arguments.unwrap_or_default().into()),
        };
        let work = async move {
            let _counted = counted;
            call.complete(asked, input).await
        };
        let work = trace::under_caller(&client.origin, work);
        self.attend(
            Exchange {
                work,
                events,
                write,
            },
            &client,
            owner,
        )
        .await
    }
}

impl ClientCall {
    fn observes(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::observes)
    }

    async fn complete(
        &self,
        asked: ToolCall,
        input: RoundInput,
    ) -> Result<ServerResult, ErrorData> {
        if self.is_modern {
            return self.round(asked, input).await;
        }
        let round = |input| self.round(asked.clone(), input);
        rounds::complete(&self.origin.route, round)
            .await
            .or_else(|error| {
                if error.code == crate::mcp::fault::URL_ELICITATION_REQUIRED || self.observes() {
                    return Err(error);
                }
                let message = format!("the tool did not get the input it needs: {}", error.message);
                let failure = Failure::fatal(message).with_next_step(
                    "It cannot go on without that input. Tell the user, or take another way.",
                );
                Ok(render::failure(&failure).into())
            })
    }

    async fn round(
        &self,
        mut call: ToolCall,
        mut input: RoundInput,
    ) -> Result<ServerResult, ErrorData> {
        call.run = self.run.clone();
        (call.context.turn, call.context.may_begin_turn) = (self.turn, true);
        call.context.caller = self.caller.as_deref().map(str::to_owned);

        let confirmer = match self.is_modern {
            true => Confirmer::round_trip(&mut input),
            false => Confirmer::Elicit(self.origin.clone()),
        };
        let elicitation = self.origin.capabilities.elicitation.as_ref();
        if elicitation.is_some_and(ElicitationCapability::supports_form) {
            call = call.confirm_with(move |request| confirmer.clone().ask(request));
        }
        if let Some(write) = self.write.clone() {
            let queued = write.clone();
            call.context.withdrawal = Some(Arc::new(move || {
                let write = queued.clone();
                Box::pin(async move { write.withdrawal().await })
            }));
            call.context.is_withdrawn = Some(Arc::new(move || write.abandoned.is_cancelled()));
        }
        // An older client never sees a round's errors, so the model must get them with their doubt.
        let had_input = self.is_modern && (input.state.is_some() || input.responses.is_some());
        let recorder = self.recorder.as_ref();
        let recorded = recorder.map(|it| it.begin(&self.catalog, &mut call, self.deadline));
        let target = self.remote.clone().map(|called| CallAttachment {
            called,
            origin: self.origin.clone(),
            input,
            write: self.write.clone(),
            recorded: recorded.clone(),
        });
        if let Some(recorded) = recorded.as_ref().filter(|_| self.observes()) {
            return Box::pin(recorded.pass_through(call, target, self.deadline)).await;
        }
        if let Some(target) = target {
            call.context.needs_attachment = target.called.upstream.may_go_by(&target.origin);
            call.context.attachment = Some(Arc::new(target));
        }

        let answer = self.catalog.harness.answer(call);
        let result = match self.deadline {
            Some(deadline) => tower_deadline::scope(deadline, answer).await,
            None => answer.await,
        };
        if let Some(recorded) = recorded {
            recorded.end(&result.outcome);
        }
        let (tool, run) = (self.name.as_str(), self.run.as_deref());
        match &result.outcome {
            Ok(output) => {
                tracing::debug!(tool, run, replayed = output.is_replay(), "a call succeeded")
            }
            Err(failure) => {
                tracing::debug!(tool, run, code = failure.code().as_str(), "a call failed")
            }
        }
        match result.outcome {
            Ok(output) => Ok(render::output(&output, self.remote.as_deref()).into()),
            Err(failure) => render::failure_or_request(&failure, self.remote.as_deref(), had_input),
        }
    }
}
