use std::collections::BTreeMap;

use crate::{Stop, Usage};

/// What one run may spend. The steps are those of each turn.
#[derive(Clone, Debug)]
pub(crate) struct Budgets {
    pub(crate) steps: u32,
    pub(crate) tool_calls: BTreeMap<String, u32>,
    pub(crate) tokens: Option<u64>,
    pub(crate) cost: Option<u64>,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            steps: 50,
            tool_calls: BTreeMap::new(),
            tokens: None,
            cost: None,
        }
    }
}

impl Budgets {
    /// Why no more work of any kind may start.
    pub(crate) fn bars_work(&self, usage: &Usage) -> Option<Stop> {
        usage.stop.or(self.bars_spending(usage))
    }

    /// Which of the tokens and the cost is spent, if either.
    pub(crate) fn bars_spending(&self, usage: &Usage) -> Option<Stop> {
        let spent = |used, limit: Option<u64>| limit.is_some_and(|limit| used >= limit);
        (spent(usage.tokens, self.tokens).then_some(Stop::Tokens))
            .or(spent(usage.cost, self.cost).then_some(Stop::Cost))
    }

    /// Why no more steps may be taken.
    pub(crate) fn bars_step(&self, usage: &Usage) -> Option<Stop> {
        self.bars_work(usage)
            .or((usage.steps_in_turn() >= self.steps).then_some(Stop::Steps))
    }

    /// Whether any budget, even one tool's, has nothing left.
    pub(crate) fn any_spent(&self, usage: &Usage) -> bool {
        let mut tools = usage.tool_calls.keys();
        self.bars_step(usage).is_some() || tools.any(|tool| self.bars_tool(usage, tool))
    }

    pub(crate) fn bars_tool(&self, usage: &Usage, tool: &str) -> bool {
        self.tool_calls
            .get(tool)
            .is_some_and(|&limit| usage.tool_calls.get(tool).copied().unwrap_or(0) >= limit)
    }

    /// Tools without a budget go uncounted: a model can invent any number of names.
    pub(crate) fn count_tool(&self, usage: &mut Usage, tool: &str) {
        if let Some(calls) = usage.tool_calls.get_mut(tool) {
            *calls = calls.saturating_add(1);
        } else if self.tool_calls.contains_key(tool) {
            usage.tool_calls.insert(tool.to_owned(), 1);
        }
    }
}
