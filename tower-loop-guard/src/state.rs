//! The decisions about one run: its budgets, repeats and hints together.

use tower_classify::{Class, Code, Failure};

use crate::{
    Call, Reply, Stop, Usage,
    budget::Budgets,
    hash::hash,
    history::{CountedCall, History, Kind, Learned, Repeat, Settled, Window},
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
    pub(crate) kind: Kind,
    pub(crate) in_run: bool,
    /// Absent if the arguments cannot be compared.
    counted: Option<CountedCall>,
}

impl Step {
    /// Whether it may still be refused, once its result is known.
    pub(crate) fn is_on_trial(&self) -> bool {
        (self.counted).is_some_and(|counted| counted.if_unchanged.is_some())
    }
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
                    .admit(hash((tool, arguments)), call.kind(), call.polled, window)
            })
            .transpose()
            .map_err(|repeat| self.refuse(repeat))?;
        if in_run {
            budgets.count_tool(&mut self.usage, call.tool);
        }
        Ok(Step {
            tool,
            kind: call.kind(),
            in_run,
            counted,
        })
    }

    fn refuse(&mut self, repeat: Repeat) -> Refusal {
        match repeat {
            Repeat::Warn { runs } => Refusal::Repeat { runs },
            Repeat::Stop => {
                self.usage.stop_for(Stop::Loop);
                Refusal::RepeatAfterWarning
            }
        }
    }

    pub(crate) fn succeed(&mut self, step: Step, reply: Reply) -> Result<(), Refusal> {
        self.charge(reply.tokens, reply.cost);
        self.streaks.succeed(step.tool);
        self.streaks.succeed(NO_TOOL);
        self.settle(step, reply.learned())
    }

    /// Gives the number of different calls in a row with this error, if that deserves a hint.
    pub(crate) fn fail(&mut self, step: Step, failure: &Failure) -> Result<Option<u32>, Refusal> {
        let code = failure.code();
        if failure.class() == Class::Retryable || failure.is_outage() || code == Code::InProgress {
            self.abandon(step);
            return Ok(None);
        }
        let error = hash((code, failure.message()));
        self.settle(step, Learned::Failed(error))?;
        // These two quote the call, so their messages differ where the mistake does not.
        let (tool, error) = match code {
            Code::UnknownTool => (NO_TOOL, hash(code)),
            Code::InvalidArguments => (step.tool, hash(code)),
            _ => (step.tool, error),
        };
        let call = step.counted.map(|counted| counted.call);
        Ok(self.streaks.fail(tool, call, error))
    }

    pub(crate) fn abandon(&mut self, step: Step) {
        if let Some(counted) = step.counted {
            self.history.settle(counted, step.kind, Learned::Nothing);
        }
    }

    fn settle(&mut self, step: Step, learned: Learned) -> Result<(), Refusal> {
        let Some(counted) = step.counted else {
            return Ok(());
        };
        match self.history.settle(counted, step.kind, learned) {
            Settled::Progress => self.streaks.clear(),
            Settled::NoProgress => {}
            Settled::Refused(repeat) => return Err(self.refuse(repeat)),
        }
        Ok(())
    }

    pub(crate) fn charge(&mut self, tokens: u64, cost: u64) {
        self.usage.tokens = self.usage.tokens.saturating_add(tokens);
        self.usage.cost = self.usage.cost.saturating_add(cost);
    }

    pub(crate) fn forget_repeats(&mut self) {
        self.history.forget_repeats();
        self.streaks.clear();
    }

    /// Frees all but the usage, and tells whether the end is still to be reported.
    pub(crate) fn end(&mut self) -> bool {
        self.history = History::default();
        self.streaks = Streaks::default();
        !std::mem::replace(&mut self.ended, true)
    }
}
