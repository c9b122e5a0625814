//! What a seed may switch on. Each seed takes a subset, so that rare pairs meet without noise.

use std::fmt;

use crate::dice::Dice;

macro_rules! features {
    ($($(#[$doc:meta])* $feature:ident = $name:literal, $percent:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Feature { $($(#[$doc])* $feature,)* }

        /// Each feature, its name on the command line, and its share of the seeds.
        const TABLE: &[(Feature, &str, u32)] = &[$((Feature::$feature, $name, $percent),)*];
    };
}

features! {
    /// `identity = "all"`.
    WholeIdentity = "whole-identity", 35;
    /// `free_text`, and a model that rewords it.
    Rewording = "rewording", 55;
    /// Spellings that JSON or the schema calls equal.
    Respelling = "respelling", 35;
    /// Spellings that may or may not matter.
    Alike = "alike", 20;
    /// `exact`, which makes those spellings different.
    Exact = "exact", 12;
    /// Integers beyond 64 bits.
    HugeNumbers = "huge-numbers", 2;
    /// The same item with another amount.
    OtherAmounts = "other-amounts", 25;
    Coercion = "coercion", 10;
    Forever = "forever", 35;
    /// A tool with `scope = "call"`.
    Repeats = "repeats", 15;
    NoRun = "no-run", 20;
    Callers = "callers", 12;
    Reopening = "reopening", 40;
    /// A reopener that shares no identity field with what it reopens.
    SecondReopener = "second-reopener", 12;
    Keys = "keys", 40;
    StatusChecks = "status-checks", 35;
    /// A status check that also sees earlier actions with the same arguments.
    CoarseChecks = "coarse-checks", 8;
    StatusTool = "status-tool", 8;
    Fallbacks = "fallbacks", 10;
    Reads = "reads", 6;
    Approvals = "approvals", 45;
    Edits = "edits", 45;
    Denials = "denials", 35;
    /// `rules`, which give some calls another risk.
    RiskRules = "risk-rules", 45;
    Operator = "operator", 50;
    /// An operator who has doubts resent.
    Resends = "resends", 40;
    /// The work that asks status checks with no caller.
    Background = "background", 35;
    /// A low `max_calls` on writes.
    Caps = "caps", 12;
    Sagas = "sagas", 40;
    /// Sagas have a name, and workers take them up.
    Workers = "workers", 30;
    /// A saga that calls its own undo tool.
    OwnUndo = "own-undo", 35;
    /// An undo that needs the ticket from its step's result.
    Tickets = "tickets", 40;
    /// A run's budgets of steps, calls and time.
    Budgets = "budgets", 10;
    /// A user who does not speak before every call, so that a turn can loop or be spent.
    Turns = "turns", 25;
    /// A bridge that reports every failure as the tool's own error, and `errors` to classify them.
    Errors = "errors", 20;
    /// Timeouts, attempts, the breaker and the limits on load.
    Tuning = "tuning", 25;
    /// Two processes on the store.
    Replicas = "replicas", 25;
    Parallel = "parallel", 35;
    /// Futures dropped at any await.
    Leaving = "leaving", 25;
    /// A caller's own deadline.
    Deadlines = "deadlines", 15;
    Rejections = "rejections", 30;
    NetworkFaults = "network-faults", 65;
    StoreFaults = "store-faults", 30;
    /// Stretches in which every operation on the store takes seconds.
    SlowStore = "slow-store", 8;
    Crashes = "crashes", 25;
    /// A process that stands still for seconds or minutes, and then goes on.
    Freezes = "freezes", 12;
    /// Hours and days between calls.
    LongWaits = "long-waits", 20;
    CalendarSteps = "calendar-steps", 10;
    /// A new schema or policy at a restart.
    Changes = "changes", 12;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Features(u64);

/// Features that the command line forces on or off.
#[derive(Clone, Copy, Default)]
pub(crate) struct Forced {
    pub(crate) on: Features,
    pub(crate) off: Features,
}

impl Features {
    pub(crate) fn draw(dice: &mut Dice, forced: Forced) -> Self {
        let drawn = TABLE.iter().filter(|(.., percent)| dice.percent(*percent));
        let drawn: Self = drawn.map(|(feature, ..)| *feature).collect();
        Self((drawn.0 | forced.on.0) & !forced.off.0)
    }

    /// Reads names with commas between them.
    pub(crate) fn parse(names: &str) -> Result<Self, String> {
        let find = |name| {
            let found = TABLE.iter().find(|(_, known, _)| *known == name);
            let unknown = || format!("{name:?} is not one of: {}", Self(u64::MAX));
            found.map(|(feature, ..)| *feature).ok_or_else(unknown)
        };
        names.split(',').map(find).collect()
    }

    pub(crate) fn has(self, feature: Feature) -> bool {
        self.0 & (1 << feature as u64) != 0
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        Self((features.into_iter()).fold(0, |set, feature| set | (1 << feature as u64)))
    }
}

impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = TABLE.iter().filter(|(feature, ..)| self.has(*feature));
        f.write_str(&on.map(|(_, name, _)| *name).collect::<Vec<_>>().join(", "))
    }
}
