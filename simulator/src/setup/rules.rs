//! One tool's policy: drawn, and written as a user would write it.

use std::{fmt::Write, time::Duration};

use super::{Arguments, Feature, Features, Tool, risk_rule::RiskRule};
use crate::dice::Dice;

/// How a status check finds the effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    ByKey,
    ByNote,
    /// By item and amount, so it cannot tell one action from an earlier one.
    Coarse,
}

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) tool: Tool,
    /// The most that a call needs.
    pub(crate) risk: &'static str,
    /// Which calls need less.
    risk_rule: Option<RiskRule>,
    pub(crate) whole_identity: bool,
    pub(crate) forever: bool,
    pub(crate) reopened_by: Vec<Tool>,
    pub(crate) keyed: bool,
    pub(crate) key_lifetime: Duration,
    pub(crate) check: Option<Check>,
    /// Whether the check's verdict is somewhere other than `/applied`.
    pub(crate) nested_verdict: bool,
    pub(crate) settle_after: Duration,
    pub(crate) errors_change_nothing: bool,
    pub(crate) has_undo: bool,
    /// Whether the policy says where the ticket for the undo is, or leaves it to be found by name.
    points_at_ticket: bool,
    pub(crate) has_fallback: bool,
    pub(crate) total_timeout: Duration,
    pub(crate) max_calls: Option<usize>,
    /// Lines of the policy that no promise depends on.
    tuning: String,
}

pub(crate) const STALE_FOR: Duration = Duration::from_mins(5);
pub(crate) const MAX_CALLS: usize = 5;

impl Rules {
    /// The defaults, for a tool that needs no approval.
    pub(crate) fn plain(tool: Tool) -> Self {
        Self {
            tool,
            risk: "auto",
            risk_rule: None,
            whole_identity: false,
            forever: false,
            reopened_by: Vec::new(),
            keyed: false,
            key_lifetime: Duration::from_hours(24),
            check: None,
            nested_verdict: false,
            settle_after: Duration::from_mins(5),
            errors_change_nothing: false,
            has_undo: false,
            points_at_ticket: false,
            has_fallback: false,
            total_timeout: Duration::from_secs(30),
            max_calls: None,
            tuning: String::new(),
        }
    }

    pub(super) fn draw(tool: Tool, features: Features, dice: &mut Dice) -> Self {
        let mut rules = Self::plain(tool);
        rules.draw_tuning(features, dice);
        // Most stories are about `book`, so it takes up a feature more often than the rest.
        let share = if tool == Tool::Book { 90 } else { 55 };
        let mut takes = |feature| features.has(feature) && dice.percent(share);
        if tool == Tool::Look {
            rules.has_fallback = takes(Feature::Reads);
            return rules;
        }
        let is_gated = takes(Feature::Approvals);
        rules.whole_identity = takes(Feature::WholeIdentity);
        rules.forever = takes(Feature::Forever) && tool != Tool::Click;
        rules.keyed = takes(Feature::Keys);
        rules.has_undo = tool == Tool::Book && features.has(Feature::Sagas);
        rules.reopened_by = match tool {
            Tool::Book => [
                (Feature::Reopening, Tool::Cancel),
                (Feature::SecondReopener, Tool::Release),
            ]
            .into_iter()
            .filter_map(|(feature, by)| features.has(feature).then_some(by))
            .collect(),
            Tool::Cancel if takes(Feature::Reopening) => vec![Tool::Book],
            _ => Vec::new(),
        };
        rules.check = match tool {
            Tool::Release => None,
            Tool::Book if coarse_checks_are_fair(features) => Some(Check::Coarse),
            _ if !takes(Feature::StatusChecks) => None,
            _ if rules.keyed => Some(Check::ByKey),
            Tool::Click if is_gated => None,
            _ => features.has(Feature::Rewording).then_some(Check::ByNote),
        };
        rules.has_fallback = matches!(tool, Tool::Book | Tool::Ship)
            && rules.check.is_none()
            && !rules.has_undo
            && takes(Feature::Fallbacks);
        if is_gated {
            rules.risk = dice.pick(&["review", "review", "review", "confirm"]);
            if features.has(Feature::RiskRules) && tool != Tool::Release {
                rules.risk_rule = Some(RiskRule::draw(tool, features, dice));
            }
        }
        rules.key_lifetime = dice.seconds(&[86_400, 86_400, 180]);
        rules.settle_after = dice.seconds(&[300, 15]);
        rules.nested_verdict = dice.percent(30);
        rules.points_at_ticket = features.has(Feature::Tickets) && dice.percent(50);
        rules.errors_change_nothing = dice.percent(30);
        rules
    }

    fn draw_tuning(&mut self, features: Features, dice: &mut Dice) {
        if features.has(Feature::Tuning) {
            self.total_timeout = dice.seconds(&[30, 12, 4]);
            for line in [
                r#"timeout = "3s""#,
                dice.pick(&["max_attempts = 1", "max_attempts = 5"]),
                dice.pick(&["breaker_failures = 1", "breaker_failures = 2"]),
                r#"breaker_cooldown = "5s""#,
                "max_concurrent = 1",
                "max_per_second = 0.5",
                "polled = true",
            ] {
                if dice.percent(35) {
                    self.tuning += &format!("{line}\n");
                }
            }
        }
        if features.has(Feature::Budgets) && dice.percent(50) {
            self.max_calls = Some(MAX_CALLS);
        }
        if features.has(Feature::Caps) && self.tool != Tool::Look && dice.percent(70) {
            self.max_calls = Some(dice.pick(&[1, 2, 2]));
        }
        if let Some(calls) = self.max_calls {
            self.tuning += &format!("max_calls = {calls}\n");
        }
    }

    /// Whether some call needs a person.
    pub(crate) fn is_gated(&self) -> bool {
        self.risk != "auto"
    }

    pub(crate) fn needs_approval(&self, arguments: &Arguments, caller: Option<&str>) -> bool {
        self.is_gated() && !(self.risk_rule).is_some_and(|it| it.lets_run(arguments, caller))
    }

    /// The tool's table, and those of its status check and its fallback.
    pub(super) fn toml(&self, features: Features) -> String {
        let name = self.tool.name();
        let mut text = format!("[tools.{name}]\n{}", self.shared_with_fallback(features));
        let mut line = |is_set: bool, line: std::fmt::Arguments<'_>| {
            if is_set {
                writeln!(text, "{line}").expect("a string takes any text");
            }
        };
        let (is_book, has_check) = (self.tool == Tool::Book, self.check.is_some());
        let reopeners: Vec<_> = self.reopened_by.iter().map(|by| by.name()).collect();
        line(self.forever, format_args!(r#"scope = "forever""#));
        line(self.tool == Tool::Click, format_args!(r#"scope = "call""#));
        line(
            !reopeners.is_empty(),
            format_args!("reopened_by = {reopeners:?}"),
        );
        line(
            self.tool == Tool::Ship && self.is_gated() && self.risk_rule.is_none(),
            format_args!("irreversible = true"),
        );
        line(
            is_book && features.has(Feature::StatusTool),
            format_args!("offer_status = true"),
        );
        line(has_check, format_args!(r#"status_check = "{name}_check""#));
        line(
            has_check,
            format_args!(r#"settle_after = "{:?}""#, self.settle_after),
        );
        line(
            has_check && self.nested_verdict,
            format_args!(r#"applied_at = "/found/it""#),
        );
        line(self.has_undo, format_args!(r#"undo = "cancel""#));
        line(
            self.has_undo && self.points_at_ticket,
            format_args!(r#"undo_arguments = {{ ticket = "/result/ticket" }}"#),
        );
        line(
            self.tool == Tool::Look,
            format_args!(r#"stale_for = "{STALE_FOR:?}""#),
        );
        line(
            self.has_fallback,
            format_args!(r#"fallback = ["{name}_backup"]"#),
        );
        if self.has_fallback {
            text += &format!(
                "[tools.{name}_backup]\n{}",
                self.shared_with_fallback(features)
            );
        }
        if has_check {
            text += &format!("[tools.{name}_check]\neffect = \"read\"\nrisk = \"auto\"\n");
        }
        text
    }

    fn shared_with_fallback(&self, features: Features) -> String {
        let effect = if self.tool == Tool::Look {
            "read"
        } else {
            "write"
        };
        let risk = match self.risk_rule {
            Some(rule) => rule.toml(self.risk),
            None => format!("risk = \"{}\"", self.risk),
        };
        let mut text = format!(
            "effect = \"{effect}\"\n{risk}\ntotal_timeout = \"{:?}\"\n{}",
            self.total_timeout, self.tuning
        );
        if features.has(Feature::Coercion) {
            text += "coerce = true\n";
        }
        text += match self.tool {
            Tool::Look => return text,
            _ if self.whole_identity => "identity = \"all\"\n",
            Tool::Release => "identity = [\"batch\"]\n",
            _ => "identity = [\"item\"]\n",
        };
        let has_item = self.tool != Tool::Release;
        if has_item && features.has(Feature::Rewording) {
            text += "free_text = [\"note\"]\n";
        }
        if has_item && features.has(Feature::Exact) {
            text += "exact = [\"item\"]\n";
        }
        if self.keyed {
            let lifetime = self.key_lifetime;
            text += &format!("key_argument = \"key\"\nkey_lifetime = \"{lifetime:?}\"\n");
        }
        if self.errors_change_nothing {
            text += "errors_change_nothing = true\n";
        }
        text
    }
}

/// Once an earlier action's record may have expired, nothing can see through a coarse check.
fn coarse_checks_are_fair(features: Features) -> bool {
    use Feature::{CalendarSteps, Changes, CoarseChecks, LongWaits, NoRun};
    let forgets = [NoRun, LongWaits, CalendarSteps, Changes];
    features.has(CoarseChecks) && !forgets.into_iter().any(|feature| features.has(feature))
}
