//! Refuses the numbers that would not reach a tool as they were written.

use jsonschema::paths::LocationSegment;
use serde_json::{Number, Value};
use tower_classify::{
    json::{Inexact, Segment, Token, first_inexact, is_exact, may_be_rounded_integer, tokens},
    text::shorten,
};

use crate::{
    Fault, Invalid,
    describe::{EXCERPT_CHARS, path_of},
};

/// Refuses valid JSON text that has a number which parsing would change.
pub fn check_text(json: &str) -> Result<(), Invalid> {
    let Some(Inexact { path, literal }) = first_inexact(json) else {
        return Ok(());
    };
    let segments = path.iter().map(|segment| match segment {
        Segment::Index(index) => LocationSegment::Index(*index),
        Segment::Key(key) => LocationSegment::Property(key.into()),
    });
    Err(Invalid::new([Fault {
        path: path_of(segments),
        expectation:
            "would be rounded as a number, so send it as a string if one is allowed there, \
            or, if it need not be exact, with at most 15 digits and an exponent"
                .into(),
        found: Some(shorten(literal, EXCERPT_CHARS).into_owned()),
    }]))
}

/// Refuses a value that was parsed elsewhere, if that may have rounded an integer in it.
pub fn check_parsed(value: &Value) -> Result<(), Invalid> {
    let Some((inside_out, number)) = first_doubtful(value) else {
        return Ok(());
    };
    Err(Invalid::new([Fault {
        path: path_of(inside_out.into_iter().rev()),
        expectation: "is too large to be told from a rounded integer, so send it as a string if \
            one is allowed there"
            .into(),
        found: Some(number.to_string()),
    }]))
}

/// Whether [`check_parsed`] could misjudge what `json` is parsed to, in either direction.
pub fn need_text(json: &str) -> bool {
    tokens(json).any(|token| {
        matches!(token, Token::Number(literal) if !is_exact(literal)
            || literal.parse().is_ok_and(|number| may_be_rounded_integer(&number)))
    })
}

fn first_doubtful(value: &Value) -> Option<(Vec<LocationSegment<'_>>, &Number)> {
    let within = |segment, member| {
        let (mut inside_out, number) = first_doubtful(member)?;
        inside_out.push(segment);
        Some((inside_out, number))
    };
    match value {
        Value::Number(number) if may_be_rounded_integer(number) => Some((Vec::new(), number)),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| within(LocationSegment::Index(index), item)),
        Value::Object(members) => (members.iter())
            .find_map(|(key, member)| within(LocationSegment::Property(key.into()), member)),
        _ => None,
    }
}
