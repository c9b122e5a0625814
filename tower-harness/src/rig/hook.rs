//! Keeps rig's loop to the run's turns and budgets.

use std::sync::{Arc, OnceLock};

use rig_agent::agent::{
    AgentHook, CompletionCallAction, CompletionCallEvent, DispatchAction, DispatchEvent,
    HookContext, InvalidToolCallAction, InvalidToolCallContext, InvalidToolCallReason,
    OutcomeAction, OutcomeEvent, RunStart, RunStartAction, StepEventKind,
};
use rig_core::{
    completion::FinishReason,
    effect::{EffectKind, MemoryOp},
    error::{ErrorKind, ErrorReport},
    id::ConversationId,
};

use super::charges::Charges;
use crate::{
    ToolCall,
    format::{Codec, Finish},
};

pub(super) struct Hook {
    pub(super) charges: Arc<Charges>,
    pub(super) codec: Codec,
    /// The first conversation whose memory the agent loaded.
    pub(super) conversation: OnceLock<ConversationId>,
}

/// Why no call of a prompt's latest reply may run. rig would run those of one that was cut off.
#[derive(Clone)]
struct Objection(Option<&'static str>);

fn objection(prompt: &HookContext) -> Option<&'static str> {
    prompt.scratchpad().get::<Objection>()?.0
}

impl Hook {
    /// In a second conversation, a write would be answered with the first one's result or approval.
    fn keep_to_one(&self, conversation: &ConversationId) -> DispatchAction {
        if self.conversation.get_or_init(|| conversation.clone()) == conversation {
            return DispatchAction::Proceed;
        }
        let message = "this agent's run belongs to another conversation, whose writes and approvals \
            this one would share; build an agent for each conversation, with a run of its own";
        DispatchAction::deny(ErrorReport::new(ErrorKind::Denied, message))
    }

    /// What the model reads of a call that cannot run. The run counts it, so repeats of it end.
    async fn refuse(&self, tool: &str, reason: &str) -> String {
        let call = self.codec.with_real_names(ToolCall::unusable(tool, reason));
        self.charges.run.call(call).await.text()
    }
}

impl AgentHook for Hook {
    fn name(&self) -> Option<String> {
        Some("tower-harness".to_owned())
    }

    async fn on_run_start(&self, _: &HookContext, _: RunStart<'_>) -> RunStartAction {
        self.charges.run.user_input();
        RunStartAction::Continue
    }

    async fn on_completion_call(
        &self,
        prompt: &HookContext,
        _: CompletionCallEvent<'_>,
    ) -> CompletionCallAction {
        prompt.scratchpad().remove::<Objection>();
        match self.charges.run.admit() {
            Ok(()) => CompletionCallAction::Continue,
            Err(stopped) => CompletionCallAction::stop(stopped.to_string()),
        }
    }

    async fn on_outcome(&self, prompt: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
        let Some(reply) = event.completion() else {
            return OutcomeAction::Proceed;
        };
        // rig itself fails a reply that was filtered, or that ended in a way that it does not know.
        let finish = match reply.finish_reason() {
            Some(FinishReason::Length) => Finish::CutOff,
            _ => Finish::Complete,
        };
        prompt.scratchpad().insert(Objection(finish.objection()));
        match self.charges.charge_unless_charged(event.id, reply) {
            Ok(()) => OutcomeAction::Proceed,
            Err(failure) => OutcomeAction::stop(failure.to_string()),
        }
    }

    async fn on_dispatch(&self, prompt: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        if let EffectKind::Memory {
            op: MemoryOp::Load { conversation },
        } = event.kind
        {
            return self.keep_to_one(conversation);
        }
        match event.tool_name().zip(objection(prompt)) {
            Some((tool, reason)) => DispatchAction::skip(self.refuse(tool, reason).await),
            None => DispatchAction::Proceed,
        }
    }

    async fn on_invalid_tool_call(
        &self,
        prompt: &HookContext,
        call: &InvalidToolCallContext,
    ) -> Option<InvalidToolCallAction> {
        Some(match &call.reason {
            InvalidToolCallReason::MalformedArguments { error } => {
                let malformed = format!("the arguments must be a JSON object ({error})");
                let reason = objection(prompt).unwrap_or(&malformed);
                InvalidToolCallAction::retry(self.refuse(&call.tool_name, reason).await)
            }
            _ => {
                let reason = "no tool of that name is on offer in this request";
                InvalidToolCallAction::skip(self.refuse(&call.tool_name, reason).await)
            }
        })
    }

    fn observes(&self, kind: StepEventKind) -> bool {
        matches!(
            kind,
            StepEventKind::RunStart
                | StepEventKind::CompletionCall
                | StepEventKind::CompletionDispatch
                | StepEventKind::ToolDispatch
                | StepEventKind::MemoryDispatch
                | StepEventKind::InvalidToolCall
        )
    }
}
