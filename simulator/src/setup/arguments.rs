//! What a call means, and how that is written as JSON and read back.

use serde_json::Value;

use super::{
    Change, Feature, Setup, Tool,
    shapes::{EXTRAS, ITEMS},
};
use crate::dice::Dice;

/// What a call's arguments mean, however they are spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Arguments {
    pub(crate) item: usize,
    /// Which of the item's alike forms names it.
    pub(crate) form: usize,
    /// Which of the [`EXTRAS`] comes with it.
    pub(crate) extra: Option<usize>,
    pub(crate) amount: u64,
    pub(crate) ticket: Option<u64>,
    /// The number in the free text. No two wordings share one.
    pub(crate) note: Option<u64>,
}

impl Arguments {
    /// Whether the two differ in nothing but free text.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let note = other.note;
        Self { note, ..*self } == *other
    }
}

impl Setup {
    pub(crate) fn same_item(&self, a: &Arguments, b: &Arguments) -> bool {
        a.item == b.item && (a.form == b.form || !self.has(Feature::Exact))
    }

    /// Whether the downstream would do the same for both.
    pub(crate) fn same_values(&self, a: &Arguments, b: &Arguments) -> bool {
        self.same_item(a, b) && (a.amount, a.ticket) == (b.amount, b.ticket)
    }

    /// Spells the same meaning in a way that may be alike.
    pub(crate) fn vary(&self, tool: Tool, mut arguments: Arguments, dice: &mut Dice) -> Arguments {
        if self.has(Feature::Alike) && tool != Tool::Release && dice.percent(40) {
            if tool.takes_extras() && dice.percent(40) {
                arguments.extra = Some(dice.below(EXTRAS.len()));
            } else {
                arguments.form = dice.below(self.shape.items[arguments.item].len());
            }
        }
        arguments
    }

    /// The same `style` gives the same text, which a resumed run needs.
    pub(crate) fn write(&self, tool: Tool, arguments: &Arguments, style: u64) -> String {
        let mut dice = Dice::new(style);
        let respells = self.has(Feature::Respelling);
        let mut spell = |texts: &[&'static str]| match respells {
            true => dice.pick(texts),
            false => texts[0],
        };
        let amount = arguments.amount;
        if tool == Tool::Release {
            return format!(r#"{{"batch":{amount}}}"#);
        }
        let item = spell(self.shape.items[arguments.item][arguments.form]);
        let mut members = vec![format!(r#""item":{item}"#)];
        if self.has(Feature::Coercion) && style.is_multiple_of(3) {
            members.push(format!(r#""amount":"{amount}""#));
        } else {
            members.push(format!(r#""amount":{amount}{}"#, spell(&["", ".0"])));
        }
        if tool.takes_extras() {
            // Until the schema has the default, leaving it out would be another action.
            let tip = match self.change {
                Some(Change::NewDefault) => "0",
                _ => spell(&["", "0", "0.0"]),
            };
            members.extend((!tip.is_empty()).then(|| format!(r#""tip":{tip}"#)));
        }
        if let Some((name, texts)) = arguments.extra.map(|extra| EXTRAS[extra]) {
            members.push(format!(r#""{name}":{}"#, spell(texts)));
        }
        members.extend(arguments.ticket.map(|it| format!(r#""ticket":{it}"#)));
        members.extend(arguments.note.map(|it| format!(r#""note":"words {it}""#)));
        if respells {
            dice.shuffle(&mut members);
        }
        format!("{{{}}}", members.join(","))
    }

    /// `None` if nobody wrote such arguments.
    pub(crate) fn read(&self, tool: Tool, json: &Value) -> Option<Arguments> {
        let number = |value: &Value| match value {
            Value::String(text) => text.trim_start_matches("words ").parse().ok(),
            other => other.as_f64().map(|number| number as u64),
        };
        if tool == Tool::Release {
            return Some(Arguments {
                amount: number(&json["batch"])?,
                ..Arguments::default()
            });
        }
        let (item, form) = self.read_item(&json["item"])?;
        Some(Arguments {
            item,
            form,
            extra: EXTRAS.iter().position(|(name, _)| json.get(name).is_some()),
            amount: number(&json["amount"])?,
            ticket: number(&json["ticket"]),
            note: number(&json["note"]),
        })
    }

    fn read_item(&self, value: &Value) -> Option<(usize, usize)> {
        // Parsing a huge number might round it, so it is compared as text.
        let digits = self.has(Feature::HugeNumbers).then(|| value.to_string());
        let spells = |text: &&str| match &digits {
            Some(digits) => digits == text,
            None => serde_json::from_str::<Value>(text).is_ok_and(|known| known == *value),
        };
        (0..ITEMS).find_map(|item| {
            let mut forms = self.shape.items[item].iter();
            Some((item, forms.position(|texts| texts.iter().any(spells))?))
        })
    }
}
