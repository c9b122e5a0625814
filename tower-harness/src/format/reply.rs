use std::{fmt, ops::Not};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_schema::numbers;

use super::node::Node;
use crate::{ToolCall, call::Arguments};

/// One turn of a model, whichever provider it came from.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What the model said, without its reasoning, and without what Responses marks as commentary.
    pub text: String,
    /// Why it stopped.
    pub finish: Finish,
    /// What the turn used, if the provider said.
    pub usage: Option<Usage>,
    /// What to append to the conversation, before the results. It keeps the reasoning and the
    /// signatures that providers want back.
    pub messages: Vec<Value>,
    calls: Vec<StoredCall>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StoredCall {
    id: Option<String>,
    name: String,
    arguments: Option<String>,
    /// The arguments came parsed, with a number that their text here must not vouch for.
    #[serde(default, skip_serializing_if = "Not::not")]
    may_be_rounded: bool,
}

impl StoredCall {
    fn with_arguments(&self, text: &str) -> ToolCall {
        match self.may_be_rounded.then(|| serde_json::from_str(text)) {
            Some(Ok(value)) => ToolCall::new(&self.name, value),
            _ => ToolCall::from_text(&self.name, text),
        }
    }
}

impl Reply {
    /// A complete reply, for a client that does not hand over the provider's JSON.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Adds a call: its id, name and arguments.
    #[must_use]
    pub fn with_call(mut self, call: ToolCall) -> Self {
        let may_be_rounded = matches!(&call.arguments, Arguments::Parsed(value) if numbers::check_parsed(value).is_err());
        self.calls.push(StoredCall {
            may_be_rounded,
            arguments: call.arguments_text(),
            id: call.context.id,
            name: call.name,
        });
        self
    }

    /// Sets [`usage`](Self::usage).
    #[must_use]
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Sets [`finish`](Self::finish).
    #[must_use]
    pub fn with_finish(mut self, finish: Finish) -> Self {
        self.finish = finish;
        self
    }

    /// Whether the model waits for nothing: it made no call, and did not [pause](Finish::Paused).
    pub fn is_final(&self) -> bool {
        self.calls.is_empty() && self.finish != Finish::Paused
    }

    /// The calls to answer, in order.
    ///
    /// Unless the reply is [complete](Finish::Complete) they are all
    /// [unusable](ToolCall::unusable): a call that was cut short can still be valid JSON, and a
    /// whole one may be half of a plan.
    pub fn calls(&self) -> Vec<ToolCall> {
        let call = |stored: &StoredCall| {
            let mut call = match (self.finish.objection(), &stored.arguments) {
                (None, Some(arguments)) => stored.with_arguments(arguments),
                (objection, _) => {
                    ToolCall::unusable(&stored.name, objection.unwrap_or("the call is not whole"))
                }
            };
            call.context.id.clone_from(&stored.id);
            call
        };
        self.calls.iter().map(call).collect()
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("finish", &self.finish)
            .field("usage", &self.usage)
            .field("calls", &self.calls.len())
            .finish_non_exhaustive()
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said all that it meant to.
    #[default]
    Complete,
    /// It reached a token limit.
    CutOff,
    /// It refused, or a filter did.
    Refused,
    /// The provider paused a long turn, or stopped to compact it. Send the conversation again to go on.
    Paused,
    /// Any other reason, in the provider's word. Empty if it gave none.
    Other(String),
}

impl Finish {
    pub(super) fn other(reason: Option<&str>) -> Self {
        Self::Other(reason.unwrap_or_default().to_owned())
    }

    pub(crate) fn objection(&self) -> Option<&'static str> {
        match self {
            Self::Complete => None,
            Self::CutOff => Some(
                "your reply was cut off by the token limit, so none of its calls ran; \
                 make fewer or shorter calls",
            ),
            Self::Refused => Some("your reply was refused or filtered, so none of its calls ran"),
            Self::Paused | Self::Other(_) => {
                Some("your reply did not finish, so none of its calls ran")
            }
        }
    }
}

/// What one call to a model used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens that it read, cached or not.
    pub input_tokens: u64,
    /// The tokens that it wrote, with its reasoning.
    pub output_tokens: u64,
    /// What it cost, where the provider says so or the model has a price.
    pub cost: Option<f64>,
}

impl Usage {
    /// A usage whose cost is not known.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            cost: None,
        }
    }

    /// The tokens read and written.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Sums the counts under these keys. With none of them there, nothing is known.
    pub(super) fn read(usage: &Node<'_>, input: &[&str], output: &[&str]) -> Option<Self> {
        usage.any_of(input).or_else(|| usage.any_of(output))?;
        let sum = |keys: &[&str]| {
            let counts = keys.iter().map(|key| usage.get(key).count());
            counts.fold(0, u64::saturating_add)
        };
        Some(Self {
            cost: usage.value["cost"].as_f64().filter(|cost| *cost >= 0.0),
            ..Self::new(sum(input), sum(output))
        })
    }
}
