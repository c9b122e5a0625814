//! Text from a model or a user, as HTML that reads as what it is.

use std::fmt::{self, Write};

use askama::filters::{Html, HtmlSafe, escape};
use serde_json::Value;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::{printable, printable::is_deceptive, proposal::excerpt};

/// Indenting can multiply the size of deeply nested JSON a hundredfold.
const MAX_INDENTED: usize = 32 * 1024;

/// HTML whose tags are all literals of this crate, and whose text is all escaped.
#[derive(Default)]
pub(super) struct Markup(String);

impl Markup {
    pub(super) fn tag(&mut self, tag: &'static str) -> &mut Self {
        self.0.push_str(tag);
        self
    }

    fn escaped(&mut self, text: impl fmt::Display) -> &mut Self {
        let Ok(text) = escape(text, Html);
        let _ = write!(self.0, "{text}");
        self
    }

    /// A name or an id, which stays on its line and cannot reorder its neighbours.
    pub(super) fn line(&mut self, text: &str) -> &mut Self {
        self.tag("<bdi>").marked(text, false).tag("</bdi>")
    }

    /// Prose, with its line breaks.
    pub(super) fn lines(&mut self, text: &str) -> &mut Self {
        (self.tag(r#"<bdi class="text">"#).marked(text, true)).tag("</bdi>")
    }

    /// Each string is isolated, or right-to-left ones would change places.
    pub(super) fn json(&mut self, json: &str) -> &mut Self {
        let (mut start, mut is_inside, mut is_escaped) = (0, false, false);
        for (at, byte) in json.bytes().enumerate() {
            if byte == b'"' && !is_escaped {
                let part = &json[start..at];
                match is_inside {
                    true => self.tag("<bdi>").escaped(printable(part)).tag("</bdi>\""),
                    false => self.escaped(part).tag("\""),
                };
                (start, is_inside) = (at + 1, !is_inside);
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
        self.escaped(&json[start..])
    }

    /// A mark tells a hidden character from the same escape typed out.
    fn marked(&mut self, text: &str, has_lines: bool) -> &mut Self {
        let mut start = 0;
        for (at, hidden) in hidden(text, has_lines) {
            self.escaped(&text[start..at]);
            self.tag("<mark>").escaped(printable(hidden)).tag("</mark>");
            start = at + hidden.len();
        }
        self.escaped(&text[start..])
    }
}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HtmlSafe for Markup {}

/// Text, whole.
pub(super) fn text(text: impl ToString) -> Markup {
    let mut markup = Markup::default();
    markup.lines(&text.to_string());
    markup
}

/// The start of a name or an id.
pub(super) fn brief(text: &str) -> Markup {
    let mut markup = Markup::default();
    markup.line(&excerpt(text));
    markup
}

/// A block of JSON.
pub(super) fn json(value: &Value) -> Markup {
    let mut markup = Markup::default();
    markup.json(&json_text(value));
    markup
}

/// JSON with nothing hidden in it, which parses to the same value.
pub(super) fn json_text(value: &Value) -> String {
    let mut json = value.to_string();
    if json.len() <= MAX_INDENTED {
        json = format!("{value:#}");
    }
    let lines: Vec<_> = json.split('\n').map(printable).collect();
    lines.join("\n")
}

/// The characters of `text` that could deceive where they stand, each with its offset.
pub(super) fn hidden(text: &str, has_lines: bool) -> impl Iterator<Item = (usize, &str)> {
    text.char_indices().filter_map(move |(at, character)| {
        let end = at + character.len_utf8();
        let is_plain = !is_deceptive(character) || {
            let (before, after) = (text[..at].chars().next_back(), text[end..].chars().next());
            match character {
                '\n' | '\t' => has_lines,
                '\r' => has_lines && after == Some('\n'),
                _ => before.is_some_and(|before| is_spelling(before, character, after)),
            }
        };
        (!is_plain).then(|| (at, &text[at..end]))
    })
}

/// Whether a character with no shape of its own is where some language's spelling puts it.
fn is_spelling(before: char, character: char, after: Option<char>) -> bool {
    use GeneralCategory::{MathSymbol, ModifierSymbol, NonspacingMark, OtherSymbol};

    let is_emoji = |c: char| {
        let category = get_general_category(c);
        !c.is_ascii() && matches!(category, OtherSymbol | ModifierSymbol | MathSymbol)
    };
    let is_letter = |c: char| c.is_alphabetic() || get_general_category(c) == NonspacingMark;
    // Arabic, Syriac and N'Ko, and the scripts from Devanagari to Sinhala.
    let joins = |c| matches!(c, '\u{620}'..='\u{7ff}' | '\u{870}'..='\u{dff}') && is_letter(c);
    let is_set_off = |c: char| c.is_ascii_digit() || "«»‹›;:!?%€$".contains(c);
    let is_between_words = !before.is_whitespace() && after.is_some_and(|c| !c.is_whitespace());
    match character {
        '\u{200c}' | '\u{200d}' if joins(before) => after.is_some_and(joins),
        '\u{200d}' => (is_emoji(before) || before == '\u{fe0f}') && after.is_some_and(is_emoji),
        '\u{fe0e}' | '\u{fe0f}' => is_emoji(before) || after == Some('\u{20e3}'),
        '\u{a0}' | '\u{3000}' => is_between_words,
        // These are narrow enough to hide inside a word.
        '\u{2007}' | '\u{2009}' | '\u{202f}' => {
            is_between_words && (is_set_off(before) || after.is_some_and(is_set_off))
        }
        _ => false,
    }
}
