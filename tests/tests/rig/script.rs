//! A model that follows a script, and both ways of prompting an agent.

use std::{collections::VecDeque, sync::Arc};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rig_agent::{
    AgentBuilder, AgentRunner,
    agent::{MultiTurnStreamItem, WithToolServerHandle},
    completion::PromptError,
};
use rig_core::{
    completion::{CompletionRequest, FinishReason, Usage},
    driver::{Exchange, Model, Opened, Opening, Transport},
    message::{Message, ToolResult, UserContent},
    operation::Finish,
    test_utils::{MockFrame, MockScript, MockStreamEvent as Event},
};
use serde_json::Value;
use tower_harness::{Run, rig};

/// One reply. If it has no [`end`], the model hangs after its last event.
pub(crate) type Turn = Vec<Event>;

/// A reply's end, after 100 tokens.
pub(crate) fn end(reason: FinishReason) -> Event {
    Event::FinalResponse(Finish {
        usage: Usage::new().input_tokens(70).output_tokens(30),
        reason: Some(reason),
        ..Finish::default()
    })
}

pub(crate) fn say(text: &str) -> Turn {
    vec![Event::text(text), end(FinishReason::Stop)]
}

pub(crate) fn calls(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Turn {
    let event = |(at, (name, arguments))| Event::tool_call(format!("call_{at}"), name, arguments);
    let events = (0..).zip(calls).map(event);
    events.chain([end(FinishReason::ToolCalls)]).collect()
}

pub(crate) fn call(name: &'static str, arguments: Value) -> Turn {
    calls([(name, arguments)])
}

#[derive(Clone, Default)]
pub(crate) struct Script {
    turns: Arc<Mutex<VecDeque<Turn>>>,
    pub(crate) requests: Arc<Mutex<Vec<CompletionRequest>>>,
}

impl Script {
    pub(crate) fn new(turns: impl IntoIterator<Item = Turn>) -> Self {
        let script = Self::default();
        script.then(turns);
        script
    }

    pub(crate) fn then(&self, turns: impl IntoIterator<Item = Turn>) {
        *self.turns.lock() = turns.into_iter().collect();
    }

    pub(crate) fn model(&self) -> Model<MockScript, Self> {
        Model::new(MockScript::default(), self.clone())
    }

    pub(crate) fn agent(&self, run: &Run) -> AgentBuilder<WithToolServerHandle> {
        rig::Model::new(self.model()).agent(run).unwrap()
    }

    pub(crate) fn asked(&self) -> usize {
        self.requests.lock().len()
    }

    /// The tool results in the latest request.
    pub(crate) fn results(&self) -> Vec<ToolResult> {
        let history = self.requests.lock().last().unwrap().chat_history.clone();
        let parts = history.into_iter().flat_map(|message| match message {
            Message::User { content } => content,
            _ => Vec::new(),
        });
        let result = |part| match part {
            UserContent::ToolResult(result) => Some(result),
            _ => None,
        };
        parts.filter_map(result).collect()
    }

    /// Asserts how each of those results begins.
    #[track_caller]
    pub(crate) fn assert_read(&self, starts: &[&str]) {
        let results = self.results();
        let read: Vec<_> = results
            .iter()
            .map(|it| it.content[0].as_text().unwrap())
            .collect();
        let fits = read
            .iter()
            .zip(starts)
            .all(|(text, start)| text.starts_with(start));
        assert!(fits && read.len() == starts.len(), "{read:#?}");
    }
}

impl Transport<MockScript> for Script {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        self.requests.lock().push(request);
        let turn = self.turns.lock().pop_front().expect("the script has ended");
        let hangs = !matches!(turn.last(), Some(Event::FinalResponse(_) | Event::Error(_)));
        let frames = stream::iter(turn).map(MockFrame::Event).map(Ok);
        Opening::ready(Opened::new(
            frames.chain(stream::pending().take(hangs.into())),
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    Awaited,
    Streamed,
}

pub(crate) const WAYS: [Way; 2] = [Way::Awaited, Way::Streamed];

impl Way {
    pub(crate) async fn ask(self, prompt: AgentRunner) -> Result<String, PromptError> {
        if self == Self::Awaited {
            return Ok(prompt.await?.output());
        }
        let mut items = prompt.stream();
        loop {
            if let MultiTurnStreamItem::FinalResponse(reply) = items.next().await.unwrap()? {
                return Ok(reply.output());
            }
        }
    }
}
