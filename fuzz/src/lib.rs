//! How the targets turn bytes into input.

use libfuzzer_sys::arbitrary::{Result, Unstructured};

/// Runs `future` on a paused clock.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().start_paused(true).build();
    runtime.unwrap().block_on(future)
}

/// Text in which each byte over 127 is one of the `|`-separated `words`. It does the work of a
/// dictionary, so that a run with no corpus soon gets past a parser's first check.
pub fn spell(bytes: &[u8], words: &str) -> String {
    let words: Vec<_> = words.split('|').collect();
    let mut text = String::new();
    for &byte in bytes {
        match byte.checked_sub(128) {
            Some(index) => text.push_str(words[usize::from(index) % words.len()]),
            None => text.push(byte.into()),
        }
    }
    text
}

/// `text`, which is ASCII, with a stretch of it replaced.
pub fn splice(input: &mut Unstructured<'_>, text: &str, words: &str) -> Result<String> {
    let start = input.int_in_range(0..=text.len())?;
    let end = input.int_in_range(start..=text.len())?;
    let middle = spell(input.arbitrary()?, words);
    Ok([&text[..start], &middle, &text[end..]].concat())
}
