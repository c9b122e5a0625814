use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use tower_classify::Effect;

use super::{ErrorRule, Identity, Risk, RiskRule, Scope, UndoArgument, stated::StatedKeys};

/// A `[tools.NAME]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct ToolPolicy {
    /// If not, the tool is neither listed nor callable, and needs no other key.
    #[serde(default = "defaults::enabled")]
    pub enabled: bool,
    /// What a repeat would do.
    #[serde(default, with = "EffectName")]
    pub effect: Effect,
    /// What it takes for a call to run.
    #[serde(default = "defaults::risk")]
    pub risk: Risk,
    /// Gives some calls another risk. The first rule that matches counts, and `risk` is for the rest.
    #[serde(default)]
    pub rules: Vec<RiskRule>,
    /// The effect cannot be undone, so neither `risk` nor a rule's may be `auto`.
    #[serde(default)]
    pub irreversible: bool,
    /// The arguments that say which action a call is. A write needs them, unless its scope is
    /// `call`, where the default is all.
    #[serde(default)]
    pub identity: Option<Identity>,
    /// Arguments that a model may reword. Every other one must match, or the call is a `CONFLICT`.
    #[serde(default)]
    pub free_text: Vec<String>,
    /// Arguments whose every spelling is another value, such as a name in which case matters.
    #[serde(default)]
    pub exact: Vec<String>,
    /// Raising it starts the tool's records afresh, so that no earlier action is recognised. 1 by
    /// default.
    #[serde(default = "defaults::generation")]
    pub generation: u32,
    /// Whether an action is done once a run, once ever, or once for each call.
    #[serde(default)]
    pub scope: Scope,
    /// Tools after whose success the same action is a new one.
    #[serde(default)]
    pub reopened_by: Vec<String>,
    /// Gives a class to the errors that the tool itself reports. The first rule that matches counts.
    #[serde(default)]
    pub errors: Vec<ErrorRule>,
    /// An error that the tool itself reports, and that has no class, means that nothing happened.
    #[serde(default)]
    pub errors_change_nothing: bool,
    /// The argument in which the downstream honours an idempotency key. The harness fills it in and
    /// hides it from the model.
    #[serde(default)]
    pub key_argument: Option<String>,
    /// How long the downstream keeps a key. 24 hours by default.
    #[serde(default = "defaults::key_lifetime", with = "humantime_serde")]
    pub key_lifetime: Duration,
    /// A read tool that tells whether a call in doubt was applied. It gets those of the call's
    /// arguments that its own schema names.
    #[serde(default)]
    pub status_check: Option<String>,
    /// The JSON pointer to the verdict in the status check's answer: `true` is applied, `false` is
    /// not, and anything else is unknown. `/applied` by default.
    #[serde(default)]
    pub applied_at: Option<String>,
    /// How long a request may be on its way, so that "not applied" does not count yet. Five minutes
    /// by default.
    #[serde(default = "defaults::settle_after", with = "humantime_serde")]
    pub settle_after: Duration,
    /// The model also gets a read-only `NAME_status` tool, which says what the ledger knows of an
    /// action.
    #[serde(default)]
    pub offer_status: bool,
    /// The tool that reverses this one when a run is rolled back.
    #[serde(default)]
    pub undo: Option<String>,
    /// Where arguments of the undo come from. Any other that its schema names is the field of that
    /// name in this tool's result or arguments.
    #[serde(default)]
    pub undo_arguments: BTreeMap<String, UndoArgument>,
    /// The time for one attempt, which starts again at each report of [`progress`](crate::progress).
    /// Ten seconds by default.
    #[serde(default = "defaults::timeout", with = "humantime_serde")]
    pub timeout: Duration,
    /// The time for all attempts. Three times `timeout` by default. Recovering a call in doubt may
    /// take as long again.
    #[serde(default, with = "humantime_serde")]
    pub total_timeout: Option<Duration>,
    /// The attempts at one call. Three by default.
    #[serde(default = "defaults::max_attempts")]
    pub max_attempts: u32,
    /// The failures in a row that open the tool's circuit. Five by default.
    #[serde(default = "defaults::breaker_failures")]
    pub breaker_failures: u32,
    /// How long the circuit stays open. 30 seconds by default.
    #[serde(default = "defaults::breaker_cooldown", with = "humantime_serde")]
    pub breaker_cooldown: Duration,
    /// The attempts that may be in flight at once, over all runs.
    #[serde(default)]
    pub max_concurrent: Option<u32>,
    /// The attempts that may start each second, over all runs.
    #[serde(default)]
    pub max_per_second: Option<f64>,
    /// The calls that one run may make.
    #[serde(default)]
    pub max_calls: Option<u32>,
    /// The same call may be repeated without counting as a loop.
    #[serde(default)]
    pub polled: bool,
    /// A string such as `"5"` is converted where the schema asks for a number or a boolean.
    #[serde(default)]
    pub coerce: bool,
    /// The `format`s in an MCP server's schemas are enforced, as those of any other tool always are.
    #[serde(default)]
    pub check_formats: bool,
    /// How old a cached result may be and still stand in, labelled, for a read that fails.
    #[serde(default, with = "humantime_serde")]
    pub stale_for: Option<Duration>,
    /// Tools that get the same arguments, in order, when this one fails.
    #[serde(default)]
    pub fallback: Vec<String>,
    #[serde(skip)]
    pub(super) stated: StatedKeys,
}

macro_rules! setters {
    ($($key:ident($($argument:ident: $type:ty)?) = $value:expr;)*) => {$(
        #[doc = concat!("Sets [`", stringify!($key), "`](#structfield.", stringify!($key), ").")]
        pub fn $key(mut self $(, $argument: $type)?) -> Self {
            self.$key = $value;
            self.stated.add(stringify!($key));
            self
        }
    )*};
}

impl ToolPolicy {
    /// A tool with every other key at its default.
    pub fn new(effect: Effect, risk: Risk) -> Self {
        Self {
            enabled: true,
            effect,
            risk,
            rules: Vec::new(),
            irreversible: false,
            identity: None,
            free_text: Vec::new(),
            exact: Vec::new(),
            generation: defaults::generation(),
            scope: Scope::Run,
            reopened_by: Vec::new(),
            errors: Vec::new(),
            errors_change_nothing: false,
            key_argument: None,
            key_lifetime: defaults::key_lifetime(),
            status_check: None,
            applied_at: None,
            settle_after: defaults::settle_after(),
            offer_status: false,
            undo: None,
            undo_arguments: BTreeMap::new(),
            timeout: defaults::timeout(),
            total_timeout: None,
            max_attempts: defaults::max_attempts(),
            breaker_failures: defaults::breaker_failures(),
            breaker_cooldown: defaults::breaker_cooldown(),
            max_concurrent: None,
            max_per_second: None,
            max_calls: None,
            polled: false,
            coerce: false,
            check_formats: false,
            stale_for: None,
            fallback: Vec::new(),
            stated: StatedKeys::default(),
        }
    }

    /// A tool that changes nothing and needs no approval.
    pub fn read() -> Self {
        Self::new(Effect::Read, Risk::Auto)
    }

    /// A tool whose repeat changes nothing more.
    pub fn idempotent(risk: Risk) -> Self {
        Self::new(Effect::Idempotent, risk)
    }

    /// A tool whose repeat has the effect again. It needs an identity.
    pub fn write(risk: Risk) -> Self {
        Self::new(Effect::Write, risk)
    }

    /// What holds for a tool that the policy does not list.
    pub fn unlisted() -> Self {
        Self::write(Risk::Review).max_attempts(1)
    }

    /// A tool that is neither listed nor callable.
    pub fn disabled() -> Self {
        Self::write(Risk::Review).enabled(false)
    }

    setters! {
        enabled(is_enabled: bool) = is_enabled;
        identity(names: impl IntoIterator<Item: Into<String>>) = Some(Identity::Fields(strings(names)));
        scope(scope: Scope) = scope;
        rules(rules: impl IntoIterator<Item = RiskRule>) = rules.into_iter().collect();
        irreversible() = true;
        free_text(names: impl IntoIterator<Item: Into<String>>) = strings(names);
        exact(names: impl IntoIterator<Item: Into<String>>) = strings(names);
        generation(number: u32) = number;
        reopened_by(names: impl IntoIterator<Item: Into<String>>) = strings(names);
        errors(rules: impl IntoIterator<Item = ErrorRule>) = rules.into_iter().collect();
        errors_change_nothing() = true;
        key_argument(name: impl Into<String>) = Some(name.into());
        key_lifetime(time: Duration) = time;
        status_check(name: impl Into<String>) = Some(name.into());
        applied_at(pointer: impl Into<String>) = Some(pointer.into());
        settle_after(time: Duration) = time;
        offer_status() = true;
        undo(name: impl Into<String>) = Some(name.into());
        timeout(time: Duration) = time;
        total_timeout(time: Duration) = Some(time);
        max_attempts(limit: u32) = limit;
        breaker_failures(limit: u32) = limit;
        breaker_cooldown(time: Duration) = time;
        max_concurrent(limit: u32) = Some(limit);
        max_per_second(limit: f64) = Some(limit);
        max_calls(limit: u32) = Some(limit);
        polled() = true;
        coerce() = true;
        check_formats() = true;
        stale_for(time: Duration) = Some(time);
        fallback(names: impl IntoIterator<Item: Into<String>>) = strings(names);
    }

    /// Adds one of the [`undo_arguments`](#structfield.undo_arguments).
    pub fn undo_argument(mut self, name: impl Into<String>, source: UndoArgument) -> Self {
        self.undo_arguments.insert(name.into(), source);
        self
    }

    /// Makes every argument but the free text part of the identity.
    pub fn identity_all(mut self) -> Self {
        self.identity = Some(Identity::All);
        self
    }

    /// The time for all attempts at one call.
    pub fn time_budget(&self) -> Duration {
        self.total_timeout.unwrap_or(self.timeout.saturating_mul(3))
    }

    /// The time for a write's attempts, and as long again for its waits and recovery.
    pub(crate) fn time_with_recovery(&self) -> Duration {
        self.time_budget().saturating_mul(2)
    }

    /// Whether the ledger keeps a record of each call.
    pub fn is_recorded(&self) -> bool {
        self.identity.is_some() || self.scope == Scope::Call
    }

    /// Where the status check's answer has its verdict.
    pub(crate) fn verdict_pointer(&self) -> &str {
        self.applied_at.as_deref().unwrap_or("/applied")
    }

    /// What another attempt at the same call would do. A key makes a write safe to send again.
    pub(crate) fn effect_of_retry(&self) -> Effect {
        match self.effect {
            Effect::Write if self.key_argument.is_some() => Effect::Idempotent,
            effect => effect,
        }
    }
}

fn strings(names: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

mod defaults {
    use std::time::Duration;

    use super::Risk;

    pub(super) fn enabled() -> bool {
        true
    }

    /// Only a tool that is switched off may leave its risk out.
    pub(super) fn risk() -> Risk {
        Risk::Review
    }

    pub(super) fn generation() -> u32 {
        1
    }

    pub(super) fn key_lifetime() -> Duration {
        Duration::from_hours(24)
    }

    pub(super) fn settle_after() -> Duration {
        Duration::from_mins(5)
    }

    pub(super) fn timeout() -> Duration {
        Duration::from_secs(10)
    }

    pub(super) fn max_attempts() -> u32 {
        3
    }

    pub(super) fn breaker_failures() -> u32 {
        5
    }

    pub(super) fn breaker_cooldown() -> Duration {
        Duration::from_secs(30)
    }
}

#[derive(Deserialize)]
#[serde(remote = "Effect", rename_all = "lowercase")]
enum EffectName {
    Read,
    Idempotent,
    Write,
}
