//! Finds the numbers in JSON text that parsing would change.

use std::borrow::Cow;

use super::{Token, is_exact, tokens};

/// A number that parsing would change.
#[derive(Debug)]
pub struct Inexact<'a> {
    /// The way to it, from the outside in.
    pub path: Vec<Segment<String>>,
    /// The number, as written.
    pub literal: &'a str,
}

/// One step into an array or an object.
#[derive(Debug)]
pub enum Segment<Key> {
    /// The place of an item.
    Index(usize),
    /// The name of a member.
    Key(Key),
}

/// The first such number in `json`, which must be valid.
pub fn first_inexact(json: &str) -> Option<Inexact<'_>> {
    let mut path = Vec::new();
    for token in tokens(json) {
        match (token, path.last_mut()) {
            (Token::Open, _) => path.push(Segment::Index(0)),
            (Token::Close, _) => drop(path.pop()),
            (Token::Comma, Some(Segment::Index(index))) => *index += 1,
            (Token::Key(key), Some(last)) => *last = Segment::Key(key),
            (Token::Number(literal), _) if !is_exact(literal) => {
                let path = path.into_iter().map(unescape).collect();
                return Some(Inexact { path, literal });
            }
            _ => {}
        }
    }
    None
}

fn unescape(segment: Segment<&str>) -> Segment<String> {
    match segment {
        Segment::Index(index) => Segment::Index(index),
        Segment::Key(key) => Segment::Key(serde_json::from_str(key).unwrap_or_else(|_| key.into())),
    }
}

/// `json`, which must be valid, with each such number made a string of its digits.
pub fn quote_inexact(json: &str) -> Cow<'_, str> {
    let (mut quoted, mut copied) = (String::new(), 0);
    for token in tokens(json) {
        if let Token::Number(literal) = token
            && !is_exact(literal)
        {
            let start = literal.as_ptr().addr() - json.as_ptr().addr();
            quoted.extend([&json[copied..start], "\"", literal, "\""]);
            copied = start + literal.len();
        }
    }
    match copied {
        0 => json.into(),
        _ => (quoted + &json[copied..]).into(),
    }
}
