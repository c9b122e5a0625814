//! Turns a conversation into the steps to replay, each call with its result.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tower_harness::{
    ToolCall,
    format::{Entry, RecordedResult, entries},
};

use super::shape;

pub(super) struct Recording {
    pub(super) line: usize,
    pub(super) id: Value,
    /// Whether the conversation reached its goal, if the record says.
    pub(super) solved: Option<bool>,
    pub(super) steps: Vec<Step>,
}

pub(super) enum Step {
    UserInput,
    /// A conversation can end before a call is answered.
    Call(Box<ToolCall>, Option<RecordedResult>),
}

impl Recording {
    pub(super) fn new(line: usize, record: &Value) -> Result<Self> {
        ensure!(
            record.is_object(),
            r#"a run must be an object: {{"id": …, "messages": […]}}"#
        );
        let id = record["id"].clone();
        ensure!(
            id.is_string() || id.is_number(),
            "the run needs an `id`: a string or a number"
        );
        let messages = record["messages"]
            .as_array()
            .context("the run needs a list of `messages`")?;
        let mut pairing = Pairing::default();
        for (index, message) in messages.iter().enumerate() {
            pairing
                .add(message)
                .map_err(|error| anyhow!("in messages[{index}], {error}"))?;
        }
        Ok(Self {
            line,
            id,
            solved: record["solved"].as_bool(),
            steps: pairing.steps,
        })
    }
}

/// Ids recur, and can be absent. So a result belongs to the latest turn that used its id, and within
/// that turn to the first call that has none yet.
#[derive(Default)]
struct Pairing {
    steps: Vec<Step>,
    /// The step at which the latest turn of calls began.
    turn: usize,
    /// Whether the last message was a call that the next one may run beside.
    turn_is_open: bool,
    unanswered: HashMap<Option<String>, VecDeque<usize>>,
}

impl Pairing {
    fn add(&mut self, message: &Value) -> Result<()> {
        let message = shape::known(message)?;
        if !self.turn_is_open {
            self.turn = self.steps.len();
        }
        // Only the Responses format gives each call of a turn a message of its own.
        self.turn_is_open = message["type"] == "function_call";
        for entry in entries(message)? {
            match entry {
                Entry::User(_) => self.steps.push(Step::UserInput),
                Entry::Call(call) => self.call(call),
                Entry::Result(result) => self.answer(result)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn call(&mut self, call: ToolCall) {
        let waiting = self
            .unanswered
            .entry(call.id().map(Into::into))
            .or_default();
        if waiting.back().is_some_and(|&step| step < self.turn) {
            waiting.clear();
        }
        waiting.push_back(self.steps.len());
        self.steps.push(Step::Call(call.into(), None));
    }

    fn answer(&mut self, result: RecordedResult) -> Result<()> {
        let waiting = self.unanswered.entry(result.id.clone()).or_default();
        let same_tool = waiting.iter().position(|&step| {
            matches!(&self.steps[step], Step::Call(call, _) if Some(call.name()) == result.name.as_deref())
        });
        let step = waiting.remove(same_tool.unwrap_or(0));
        let step = step.context("a result has no call before it with the same id")?;
        if let Step::Call(_, answer) = &mut self.steps[step] {
            *answer = Some(result);
        }
        Ok(())
    }
}
