//! A tool's `rules`: as a user would write them, and what they mean, worked out with no CEL.

use super::{Arguments, Feature, Features, Tool, shapes::EXTRAS};
use crate::dice::Dice;

/// Which calls of a gated tool need less than its risk.
#[derive(Clone, Copy)]
pub(super) enum RiskRule {
    /// Edits move calls across this one, and the next two.
    SmallRuns,
    LargeAsks,
    SmallIsConfirmed,
    OneCallerRuns,
    /// A rewording crosses it.
    SomeWordsRun,
    /// The same, but a call with no words makes the first rule fail, and the second match.
    SomeWordsAsk,
    /// A respelling crosses it.
    OneSpellingRuns,
}

impl RiskRule {
    pub(super) fn draw(tool: Tool, features: Features, dice: &mut Dice) -> Self {
        let mut all = vec![Self::SmallRuns, Self::LargeAsks, Self::SmallIsConfirmed];
        if features.has(Feature::Callers) {
            all.push(Self::OneCallerRuns);
        }
        if features.has(Feature::Rewording) {
            all.extend([Self::SomeWordsRun, Self::SomeWordsAsk]);
        }
        if features.has(Feature::Alike) && tool.takes_extras() {
            all.extend([Self::OneSpellingRuns; 3]);
        }
        dice.pick(&all)
    }

    /// The keys `risk` and `rules`.
    pub(super) fn toml(self, risk: &str) -> String {
        let (own, rules) = match self {
            Self::SmallRuns => (risk, vec![("args.amount < 50", "auto")]),
            Self::LargeAsks => ("auto", vec![("args.amount * 2.0 >= 100", risk)]),
            Self::SmallIsConfirmed => (risk, vec![("args.amount == 40", "confirm")]),
            Self::OneCallerRuns => (risk, vec![("caller == 'eve'", "auto")]),
            Self::SomeWordsRun => (risk, vec![("args.note.matches('[02468]$')", "auto")]),
            Self::SomeWordsAsk => (
                risk,
                vec![
                    ("args.note.matches('[13579]$')", risk),
                    ("args.amount > 0", "auto"),
                ],
            ),
            Self::OneSpellingRuns => (risk, vec![("has(args.phone) || has(args.email)", "auto")]),
        };
        let rule = |(when, risk)| format!(r#"{{ when = "{when}", risk = "{risk}" }}"#);
        let rules: Vec<_> = rules.into_iter().map(rule).collect();
        format!("risk = \"{own}\"\nrules = [{}]", rules.join(", "))
    }

    pub(super) fn lets_run(self, arguments: &Arguments, caller: Option<&str>) -> bool {
        match self {
            Self::SmallRuns | Self::LargeAsks => arguments.amount < 50,
            Self::SmallIsConfirmed => false,
            Self::OneCallerRuns => caller == Some("eve"),
            Self::SomeWordsRun | Self::SomeWordsAsk => {
                arguments.note.is_some_and(|it| it.is_multiple_of(2))
            }
            Self::OneSpellingRuns => {
                (arguments.extra).is_some_and(|it| ["phone", "email"].contains(&EXTRAS[it].0))
            }
        }
    }
}
