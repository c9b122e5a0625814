//! Makes JSON text valid Unicode, as JavaScript does when it writes a string out.

use std::borrow::Cow;

/// The text with U+FFFD for each half of a surrogate pair and each byte that is not UTF-8, if it
/// has any. Cutting a JavaScript string in the middle of an emoji leaves such a half.
pub(super) fn mended(json: &[u8]) -> Option<Vec<u8>> {
    let mut text = match String::from_utf8_lossy(json) {
        Cow::Borrowed(_) => Cow::Borrowed(json),
        Cow::Owned(replaced) => Cow::Owned(replaced.into_bytes()),
    };
    let mut at = 0;
    while let Some(skipped) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += skipped;
        at += match escaped_unit(&text, at) {
            Some(0xD800..=0xDBFF)
                if matches!(escaped_unit(&text, at + 6), Some(0xDC00..=0xDFFF)) =>
            {
                12
            }
            Some(0xD800..=0xDFFF) => {
                text.to_mut()[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    match text {
        Cow::Borrowed(_) => None,
        Cow::Owned(text) => Some(text),
    }
}

fn escaped_unit(text: &[u8], at: usize) -> Option<u16> {
    let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
