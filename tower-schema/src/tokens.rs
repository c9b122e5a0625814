//! The parts of JSON text that a parser drops. Syntax is left to the parser.

pub(crate) enum Token<'a> {
    Open,
    Close,
    /// A member's name, as written, with its quotes.
    Key(&'a str),
    Number(&'a str),
}

pub(crate) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let (mut at, mut last_string) = (0, 0..0);
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match bytes.get(start)? {
                b'{' | b'[' => return Some(Token::Open),
                b'}' | b']' => return Some(Token::Close),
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

fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
