//! What the racing harnesses are to do for each order, and what the downstream may then show.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower_harness::{OnFailure, Policy};

use crate::refunds::SETTLING_TIME;

/// `hold` and `release` have no recovery, so their doubts need an operator.
const POLICY: &str = r#"
    run = { deadline = "1d", max_steps = 1000000 }
    approval.wait = "0s"

    [tools]
    book = { effect = "write", risk = "review", identity = ["order"], key_argument = "key", reopened_by = ["cancel"], undo = "cancel" }
    cancel = { effect = "write", risk = "auto", identity = ["order"], key_argument = "key" }
    hold = { effect = "write", risk = "review", identity = ["order"], reopened_by = ["release"] }
    release = { effect = "write", risk = "auto", identity = ["order"] }
    charge = { effect = "write", risk = "auto", identity = ["order"], status_check = "find_charge", undo = "refund" }
    refund = { effect = "write", risk = "review", identity = ["order"], key_argument = "key" }
    erase = { effect = "write", risk = "review", identity = ["order"] }
    find_charge = { effect = "read", risk = "auto" }
"#;

/// The policy of every worker.
pub fn policy() -> Policy {
    let mut policy: Policy = POLICY.parse().expect("the policy is valid");
    for tool in policy.tools.values_mut() {
        // Calls are repeated, and answers lost, on purpose.
        (tool.polled, tool.breaker_failures) = (true, u32::MAX);
        (tool.settle_after, tool.timeout) = (SETTLING_TIME, Duration::from_secs(5));
    }
    policy
}

/// The calls of one order.
#[derive(Clone, Copy, Debug)]
pub struct Story {
    /// Its tools, in order.
    pub calls: &'static [&'static str],
    /// Set if it is a durable run. One that compensates fails after its last call.
    pub saga: Option<OnFailure>,
    /// The effects with which it may end.
    pub endings: &'static [&'static [&'static str]],
}

/// Every kind of story. The reviewer denies `erase`, and approves all else.
pub const STORIES: [Story; 5] = [
    Story {
        calls: &["book", "cancel", "book"],
        saga: None,
        endings: &[&["book", "cancel", "book"]],
    },
    Story {
        calls: &["hold", "release", "hold"],
        saga: None,
        endings: &[&["hold", "release", "hold"]],
    },
    Story {
        calls: &["erase"],
        saga: None,
        endings: &[&[]],
    },
    Story {
        calls: &["book", "cancel", "book", "charge"],
        saga: Some(OnFailure::Resume),
        endings: &[&["book", "cancel", "book", "charge"]],
    },
    Story {
        calls: &["charge", "book"],
        saga: Some(OnFailure::Compensate),
        endings: &[
            &[],
            &["charge", "refund"],
            &["charge", "book", "cancel", "refund"],
        ],
    },
];

impl Story {
    /// The story of an order.
    pub fn of(order: usize) -> Self {
        STORIES[order % STORIES.len()]
    }
}

/// One call of a story, or one go at its durable run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Whose story it is.
    pub order: usize,
    /// Which of its calls, unless it is a durable run.
    pub call: usize,
}

/// What a worker says to the downstream.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// Asks for a [`Job`].
    Next,
    /// A tool's request, with its arguments.
    Request(String, serde_json::Value),
    /// The call succeeded or was denied, or the run has ended.
    Ended(Job),
    /// The job is to be tried again, for this reason.
    Failed(Job, String),
}
