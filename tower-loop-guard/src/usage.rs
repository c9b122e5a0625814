use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tower_classify::{Code, Failure};

/// What a run has spent, and whether it was stopped. It can be stored, and [restored].
///
/// [restored]: crate::Run::restore
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    version: Version,
    /// Calls asked for in all turns, with those that failed or were refused as repeats.
    pub steps: u32,
    /// How often [input from the user](crate::Run::user_input) has begun a turn.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub turns: u32,
    /// Those of `steps` that were taken before this turn.
    #[serde(default, skip_serializing_if = "is_zero")]
    earlier_steps: u32,
    /// Calls let through, for each tool that has a budget of its own.
    pub tool_calls: BTreeMap<String, u32>,
    /// Tokens charged.
    pub tokens: u64,
    /// Cost charged, in the unit of [`max_cost`](crate::LoopGuard::max_cost).
    pub cost: u64,
    /// Why the run takes no more calls.
    pub stop: Option<Stop>,
}

impl Usage {
    /// Takes back the step of a call to `tool`.
    #[doc(hidden)]
    pub fn refund(&mut self, tool: &str) {
        self.steps = self.steps.saturating_sub(1);
        self.earlier_steps = self.earlier_steps.min(self.steps);
        if let Some(calls) = self.tool_calls.get_mut(tool) {
            *calls = calls.saturating_sub(1);
        }
    }

    pub(crate) fn steps_in_turn(&self) -> u32 {
        self.steps.saturating_sub(self.earlier_steps)
    }

    pub(crate) fn begin_turn(&mut self) {
        self.turns = self.turns.saturating_add(1);
        self.earlier_steps = self.steps;
        self.stop.take_if(|stop| stop.ends_with_turn());
    }

    /// The first reason stays, unless a new turn would lift it and not this one.
    pub(crate) fn stop_for(&mut self, reason: Stop) {
        self.stop
            .take_if(|first| first.ends_with_turn() && !reason.ends_with_turn());
        self.stop.get_or_insert(reason);
    }

    /// Takes the higher of each count, so that an old snapshot gives nothing back.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        if other.turns > self.turns {
            (self.turns, self.earlier_steps) = (other.turns, other.earlier_steps);
            self.stop.take_if(|stop| stop.ends_with_turn());
        }
        if let Some(stop) = other.stop
            && (other.turns == self.turns || !stop.ends_with_turn())
        {
            self.stop_for(stop);
        }
        if other.turns < self.turns {
            let in_turn = self.steps_in_turn();
            self.earlier_steps = self.earlier_steps.max(other.steps);
            self.steps = self.earlier_steps.saturating_add(in_turn);
        }
        self.steps = self.steps.max(other.steps);
        self.tokens = self.tokens.max(other.tokens);
        self.cost = self.cost.max(other.cost);
        for (tool, &calls) in &other.tool_calls {
            let ours = self.tool_calls.entry(tool.clone()).or_default();
            *ours = calls.max(*ours);
        }
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        if found == u32::from(Self) {
            return Ok(Self);
        }
        Err(format!(
            "the run's usage is in format {found}, which this release cannot read"
        ))
    }
}

/// Why a run takes no more calls. A new turn lifts `Loop`, `Steps` and `Time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It repeated a call after a warning.
    Loop,
    /// It spent its steps.
    Steps,
    /// It spent its tokens.
    Tokens,
    /// It spent its cost budget.
    Cost,
    /// It spent its time, as its owner [reported](crate::Run::stop).
    Time,
    /// Its owner [cancelled](crate::Run::stop) it.
    Cancelled,
}

impl Stop {
    const fn ends_with_turn(self) -> bool {
        matches!(self, Self::Loop | Self::Steps | Self::Time)
    }

    /// The stable, lowercase name.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::Steps => "steps",
            Self::Tokens => "tokens",
            Self::Cost => "cost",
            Self::Time => "time",
            Self::Cancelled => "cancelled",
        }
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        let spent = |message| Self::new(Code::BudgetExceeded, message);
        let stopped = |message| Self::new(Code::RunStopped, message);
        let failure = match stop {
            Stop::Loop => stopped("the run was stopped for repeating a call after a warning"),
            Stop::Steps => spent("the run has used all of its steps"),
            Stop::Tokens => spent("the run has used all of its tokens"),
            Stop::Cost => spent("the run has reached its cost limit"),
            Stop::Time => spent("the run has used all of its time"),
            Stop::Cancelled => stopped("the run was cancelled"),
        };
        match stop.ends_with_turn() {
            true => failure.with_hint("Calls work again after the user's next message."),
            false => failure,
        }
    }
}
