//! What a seed fixes before its story begins: the features, the tools and the policy.

mod arguments;
mod features;
mod risk_rule;
mod rules;
mod schemas;
mod shapes;

use std::time::Duration;

use serde_json::{Value, json};

use self::shapes::Shape;
pub(crate) use self::{
    arguments::Arguments,
    features::{Feature, Features, Forced},
    rules::{Check, MAX_CALLS, Rules, STALE_FOR},
    schemas::Endpoint,
    shapes::ITEMS,
};
use crate::dice::Dice;

/// How long the manual says that a run's finished records and its denials last.
pub(crate) const RETENTION: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Book,
    /// Reverses the booking of one item.
    Cancel,
    /// Reverses every booking.
    Release,
    /// A write that nothing reverses.
    Ship,
    /// A write that is meant to repeat.
    Click,
    /// A read.
    Look,
}

impl Tool {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Book => "book",
            Self::Cancel => "cancel",
            Self::Release => "release",
            Self::Ship => "ship",
            Self::Click => "click",
            Self::Look => "look",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Book,
            Self::Cancel,
            Self::Release,
            Self::Ship,
            Self::Click,
            Self::Look,
        ];
        all.into_iter().find(|tool| tool.name() == name)
    }

    fn takes_extras(self) -> bool {
        matches!(self, Self::Book | Self::Ship | Self::Click)
    }
}

/// What is different about `book` after an upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    NewDefault,
    OtherScope,
    OtherIdentity,
}

pub(crate) struct Setup {
    pub(crate) features: Features,
    /// Each tool's rules, before any change and after it.
    pub(crate) versions: Vec<Vec<Rules>>,
    pub(crate) change: Option<Change>,
    pub(crate) window: Duration,
    pub(crate) approval_wait: Duration,
    pub(crate) approval_lifetime: Duration,
    /// The percentages of requests and of store operations that meet a fault.
    pub(crate) network_faults: u32,
    pub(crate) store_faults: u32,
    pub(crate) garbage: bool,
    /// Otherwise a run has more steps and time than any story needs, unless `budgets` is on.
    pub(crate) has_default_budgets: bool,
    shape: &'static Shape,
    default_tip: Value,
}

impl Setup {
    /// These tools with the default times, and no faults.
    pub(crate) fn plain(features: Features, rules: Vec<Rules>) -> Self {
        Self {
            features,
            versions: vec![rules],
            change: None,
            window: Duration::from_mins(10),
            approval_wait: Duration::from_mins(5),
            approval_lifetime: Duration::from_hours(24),
            network_faults: 0,
            store_faults: 0,
            garbage: false,
            has_default_budgets: false,
            shape: &shapes::OTHERS[0],
            default_tip: json!(0),
        }
    }

    pub(crate) fn draw(dice: &mut Dice, forced: Forced) -> Self {
        let features = Features::draw(dice, forced);
        let has = |feature| features.has(feature);
        let tools = [
            (Tool::Book, true),
            (Tool::Cancel, has(Feature::Reopening) || has(Feature::Sagas)),
            (Tool::Release, has(Feature::SecondReopener)),
            (Tool::Ship, has(Feature::Sagas) && dice.percent(50)),
            (Tool::Click, has(Feature::Repeats)),
            (Tool::Look, has(Feature::Reads)),
        ];
        let offered = tools.into_iter().filter(|(_, is_offered)| *is_offered);
        let rules = offered.map(|(tool, _)| Rules::draw(tool, features, dice));
        let mut setup = Self::plain(features, rules.collect());
        setup.window = dice.seconds(&[600, 30]);
        setup.approval_wait = dice.seconds(&[0, 0, 3, 20]);
        setup.approval_lifetime = dice.seconds(&[86_400, 86_400, 900]);
        if dice.percent(50) {
            setup.default_tip = json!(0.0);
        }
        setup.shape = match dice.below(shapes::TEXTS.len() + shapes::OTHERS.len()) {
            _ if has(Feature::HugeNumbers) => &shapes::HUGE,
            n if has(Feature::Exact) || n >= shapes::OTHERS.len() => {
                &shapes::TEXTS[n % shapes::TEXTS.len()]
            }
            n => &shapes::OTHERS[n],
        };
        if has(Feature::NetworkFaults) {
            setup.network_faults = dice.pick(&[15, 30, 50]);
            setup.garbage = dice.percent(15);
        }
        if has(Feature::StoreFaults) {
            setup.store_faults = dice.pick(&[2, 5, 12]);
        }
        if has(Feature::Changes) {
            setup.plan(dice.pick(&[
                Change::NewDefault,
                Change::OtherScope,
                Change::OtherIdentity,
            ]));
        }
        setup
    }

    fn plan(&mut self, change: Change) {
        let mut next = self.versions[0].clone();
        let book = &mut next[0];
        book.forever ^= change == Change::OtherScope;
        book.whole_identity ^= change == Change::OtherIdentity;
        self.versions.push(next);
        self.change = Some(change);
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    pub(crate) fn offers(&self, tool: Tool) -> bool {
        self.versions[0].iter().any(|rules| rules.tool == tool)
    }

    /// A tool's first rules. Scope and identity may change, so ask [`Self::history_of`] for those.
    pub(crate) fn rules(&self, tool: Tool) -> &Rules {
        let first = self.history_of(tool, 0).next();
        first.expect("only a tool that is offered is called")
    }

    /// The rules that a tool has had, up to this version.
    pub(crate) fn history_of(&self, tool: Tool, version: usize) -> impl Iterator<Item = &Rules> {
        let all = self.versions.iter().take(version + 1).flatten();
        all.filter(move |rules| rules.tool == tool)
    }

    pub(crate) fn policy(&self, version: usize) -> String {
        let budgets = match self.has(Feature::Budgets) {
            _ if self.has_default_budgets => String::new(),
            true => format!("deadline = \"5m\", max_steps = {}, ", 2 * MAX_CALLS),
            false => "deadline = \"1000days\", max_steps = 1000, ".to_owned(),
        };
        let mut text = format!(
            "run = {{ {budgets}window = \"{:?}\" }}\n\
             approval = {{ wait = \"{}s\", expires_after = \"{:?}\" }}\n",
            self.window,
            self.approval_wait.as_secs(),
            self.approval_lifetime
        );
        if self.has(Feature::Errors) {
            let rules = ["retryable", "fatal", "ambiguous"]
                .map(|class| format!("{{ match = '^bridge: {class}', class = '{class}' }}"));
            text += &format!("defaults.errors = [{}]\n", rules.join(", "));
        }
        text.extend(
            self.versions[version]
                .iter()
                .map(|it| it.toml(self.features)),
        );
        text
    }
}
