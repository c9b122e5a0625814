use std::{borrow::Cow, fmt::Write};

use unicode_general_category::{GeneralCategory, get_general_category};

/// `text` with every character that could hide, move or overwrite others written as `\uXXXX`.
///
/// That covers controls (line breaks and terminal escapes too), bidirectional marks, and
/// characters with no shape. A line of JSON stays JSON with the same value.
///
/// ```
/// let spoof = "pay \u{202e}0001\u{1b}[2K";
/// assert_eq!(tower_approval::printable(spoof), r"pay \u202e0001\u001b[2K");
/// assert_eq!(tower_approval::printable("naïve שלום 你好 🙂"), "naïve שלום 你好 🙂");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_deceptive) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_deceptive(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

pub(crate) fn is_deceptive(character: char) -> bool {
    use GeneralCategory::*;

    match character {
        ' '..='~' => false,
        // Letters and marks by category, which Unicode nonetheless says to draw as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{3164}' | '\u{ffa0}' => {
            true
        }
        '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => true,
        _ => matches!(
            get_general_category(character),
            Control
                | Format
                | LineSeparator
                | ParagraphSeparator
                | SpaceSeparator
                | PrivateUse
                | Unassigned
        ),
    }
}
