//! The decisions about one run: its budgets, repeats and hints together.

use tower_classify::{Class, Code, Effect, Failure};

use crate::{
    Call, Reply, Stop, Usage,
    budget::Budgets,
    hash::hash,
    history::{CountedCall, History, Learned, Repeat, Window},
    streak::Streaks,
};

/// The tool under which all unknown names share a streak.
const NO_TOOL: u64 = 0;

#[derive(Debug, Default)]
pub(crate) struct RunState {
    pub(crate) usage: Usage,
    /// The end was reported, and no call has come since.
    pub(crate) ended: bool,
    history: History,
    streaks: Streaks,
}

/// An admitted call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    tool: u64,
    pub(crate) is_read: bool,
    /// Absent if the arguments cannot be compared.
    counted: Option<CountedCall>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Stopped(Stop),
    ToolBudget,
    Repeat { runs: u32 },
    RepeatAfterWarning,
}

impl RunState {
    /// Decides on a call. With a `window` it belongs to no run, and has no budget.
    pub(crate) fn admit(
        &mut self,
        call: &Call<'_>,
        budgets: &Budgets,
        window: Option<Window>,
    ) -> Result<Step, Refusal> {
        let in_run = window.is_none();
        if in_run {
            self.usage.stop = budgets.bars_step(&self.usage);
            if let Some(stop) = self.usage.stop {
                return Err(Refusal::Stopped(stop));
            }
            self.ended = false;
            self.usage.steps += 1;
            if budgets.bars_tool(&self.usage, call.tool) {
                return Err(Refusal::ToolBudget);
            }
        }
        let tool = hash(call.tool);
        let counted = call
            .arguments
            .map(|arguments| {
                self.history
                    .admit(hash((tool, arguments)), call.polled, window)
            })
            .transpose()
            .map_err(|repeat| match repeat {
                Repeat::Warn { runs } => Refusal::Repeat { runs },
                Repeat::Stop => {
                    self.usage.stop = Some(Stop::Loop);
                    Refusal::RepeatAfterWarning
                }
            })?;
        if in_run {
            budgets.count_tool(&mut self.usage, call.tool);
        }
        Ok(Step {
            tool,
            is_read: call.effect == Effect::Read,
            counted,
        })
    }

    pub(crate) fn succeed(&mut self, step: Step, reply: Reply) {
        self.charge(reply.tokens, reply.cost);
        self.streaks.succeed(step.tool);
        self.streaks.succeed(NO_TOOL);
        self.settle(step, reply.learned());
    }

    /// Gives the number of different calls in a row with this error, if that deserves a hint.
    pub(crate) fn fail(&mut self, step: Step, failure: &Failure) -> Option<u32> {
        let code = failure.code();
        if failure.class() == Class::Retryable || failure.is_outage() || code == Code::InProgress {
            self.abandon(step);
            return None;
        }
        let error = hash((code, failure.message()));
        self.settle(step, Learned::Failed(error));
        // These two quote the call, so their messages differ where the mistake does not.
        let (tool, error) = match code {
            Code::UnknownTool => (NO_TOOL, hash(code)),
            Code::InvalidArguments => (step.tool, hash(code)),
            _ => (step.tool, error),
        };
        self.streaks
            .fail(tool, step.counted.map(|counted| counted.call), error)
    }

    pub(crate) fn abandon(&mut self, step: Step) {
        self.settle(step, Learned::Nothing);
    }

    fn settle(&mut self, step: Step, learned: Learned) {
        if let Some(counted) = step.counted
            && self.history.settle(counted, step.is_read, learned)
        {
            self.streaks.clear();
        }
    }

    pub(crate) fn charge(&mut self, tokens: u64, cost: u64) {
        self.usage.tokens = self.usage.tokens.saturating_add(tokens);
        self.usage.cost = self.usage.cost.saturating_add(cost);
    }

    pub(crate) fn user_input(&mut self) {
        self.history.user_input();
        self.streaks.clear();
    }

    /// Frees all but the usage, and tells whether the end is still to be reported.
    pub(crate) fn end(&mut self) -> bool {
        self.history = History::default();
        self.streaks = Streaks::default();
        !std::mem::replace(&mut self.ended, true)
    }
}
