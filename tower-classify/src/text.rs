//! Text that is quoted in a message.

use std::borrow::Cow;

/// The first `chars` characters of `text`, and `…` if it has more.
///
/// ```
/// # use tower_classify::text::shorten;
/// assert_eq!(shorten("naïve", 3), "naï…");
/// assert_eq!(shorten("naïve", 5), "naïve");
/// ```
pub fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
