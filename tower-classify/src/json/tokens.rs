//! The parts of JSON text that a parser drops. Syntax is left to the parser.

/// A part of JSON text.
#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    /// The start of an array or an object.
    Open,
    /// The end of one.
    Close,
    /// What separates two of its members.
    Comma,
    /// A member's name, as written, with its quotes.
    Key(&'a str),
    /// A number, as written.
    Number(&'a str),
}

/// The tokens of `text`, in order.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let (mut at, mut last_string) = (0, 0..0);
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match bytes.get(start)? {
                b'{' | b'[' => return Some(Token::Open),
                b'}' | b']' => return Some(Token::Close),
                b',' => return Some(Token::Comma),
                b':' => return text.get(last_string.clone()).map(Token::Key),
                b'"' => {
                    at = end_of_string(bytes, at)?;
                    last_string = start..at;
                }
                b'-' | b'0'..=b'9' => {
                    while let Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') = bytes.get(at) {
                        at += 1;
                    }
                    return text.get(start..at).map(Token::Number);
                }
                _ => {}
            }
        }
    })
}

/// The place after the quote that closes the string whose text begins at `at`.
#[inline]
pub fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
