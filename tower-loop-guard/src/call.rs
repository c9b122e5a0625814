use std::hash::Hash;

use serde::Serialize;
use tower_classify::{Effect, Fingerprint};

use crate::{Run, hash::hash, history::Kind};

/// A request as the guard sees it. Two calls are identical if tool and arguments are.
///
/// A call that names no run is judged among its caller's other such calls: its loops are refused
/// for a [while](crate::LoopGuard::window), but it has no budget and is never stopped for good.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Call<'a> {
    pub(crate) tool: &'a str,
    pub(crate) arguments: Option<u64>,
    pub(crate) effect: Effect,
    pub(crate) polled: bool,
    pub(crate) repeatable: bool,
    pub(crate) caller: &'a str,
    pub(crate) scope: Scope<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope<'a> {
    Caller,
    Id(&'a str),
    Handle(&'a Run),
}

impl<'a> Call<'a> {
    /// A call to `tool`, whose name is also a metric label.
    ///
    /// Arguments that have no [`Fingerprint`] cannot be compared: the call uses a step, and is no
    /// repeat. For arguments that do not parse, pass their text.
    pub fn new(tool: &'a str, arguments: &(impl Serialize + ?Sized)) -> Self {
        Self {
            arguments: Fingerprint::of(arguments).ok().map(|hash| hash.to_u64()),
            ..Self::hashed(tool, 0)
        }
    }

    /// Like [`new`](Self::new), but compares the arguments by their `Hash`, which is several times
    /// faster. For a `serde_json::Value`, `1` then differs from `1.0`, and depth is not limited.
    pub fn hashed(tool: &'a str, arguments: impl Hash) -> Self {
        Self {
            tool,
            arguments: Some(hash(arguments)),
            effect: Effect::default(),
            polled: false,
            repeatable: false,
            caller: "",
            scope: Scope::Caller,
        }
    }

    /// Names the run that the call belongs to.
    pub fn in_run(mut self, id: &'a str) -> Self {
        self.scope = Scope::Id(id);
        self
    }

    /// Gives the run itself, and with it the caller and the budgets. This saves a look-up.
    pub fn within(mut self, run: &'a Run) -> Self {
        self.scope = Scope::Handle(run);
        self
    }

    /// Names the caller. Callers share nothing, even if their run ids are the same.
    pub fn caller(mut self, caller: &'a str) -> Self {
        self.caller = caller;
        self
    }

    /// Says whether the call only reads. The default is [`Effect::Write`].
    pub fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    /// Marks a write that is meant to repeat, such as a click or a shell command. Like a read, it is
    /// no loop while its result changes.
    pub fn repeatable(mut self, repeatable: bool) -> Self {
        self.repeatable = repeatable;
        self
    }

    pub(crate) fn kind(&self) -> Kind {
        match self.effect {
            Effect::Read => Kind::Read,
            _ if self.repeatable => Kind::RepeatableWrite,
            _ => Kind::Write,
        }
    }

    /// Lets the call repeat, as a status check must. It still uses steps.
    pub fn polled(mut self, polled: bool) -> Self {
        self.polled = polled;
        self
    }
}
