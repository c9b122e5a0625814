//! Stand-ins for the tool names and call ids that a provider would refuse.

use std::collections::HashSet;

use serde::Serialize;
use tower_classify::Fingerprint;

use super::Format;

/// The longest name that every provider takes.
pub(super) const LONGEST: usize = 64;

const DIGITS: usize = 8;

pub(super) fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// A name that every provider takes. It depends on no other tool, so it means the same tool for as
/// long as a conversation lasts.
pub(super) fn alias(name: &str) -> String {
    let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic())).then_some('_');
    let plain = name.chars().map(|c| if is_plain_char(c) { c } else { '_' });
    let stem = lead.into_iter().chain(plain).take(LONGEST - DIGITS - 1);
    format!("{}_{:.DIGITS$}", stem.collect::<String>(), digest(&name))
}

fn digest(value: &impl Serialize) -> String {
    Fingerprint::of(value).map_or_else(|_| String::new(), |digest| digest.to_string())
}

/// Gives each call of one turn an id of its own. The same ids in the same order get the same
/// stand-ins, which keeps calls and results paired.
pub(super) struct Ids {
    format: Format,
    seed: String,
    taken: HashSet<String>,
}

impl Ids {
    /// `turn` sets this turn's stand-ins apart from those of other turns.
    pub(super) fn new(format: Format, turn: &impl Serialize) -> Self {
        Self {
            format,
            seed: digest(turn),
            taken: HashSet::new(),
        }
    }

    pub(super) fn settle(&mut self, given: Option<&str>) -> Option<String> {
        let dialect = self.format.dialect();
        if !dialect.needs_ids() {
            return given.map(str::to_owned);
        }
        let usable =
            |id: &&str| !id.is_empty() && dialect.allows_id(id) && !self.taken.contains(*id);
        let id = given.filter(usable).map_or_else(
            || {
                format!(
                    "call_{:.24}",
                    digest(&(&self.seed, self.taken.len(), given))
                )
            },
            str::to_owned,
        );
        self.taken.insert(id.clone());
        Some(id)
    }
}
