//! Parsing that fails where it would change what the text says.

use std::collections::HashSet;

use serde_json::Value;
use tower_classify::json::{Token, is_exact, tokens};

use crate::{Invalid, Limits, describe::quote, limits::Exceeded, numbers};

pub(crate) fn exactly(text: &str, limits: &Limits) -> Result<Value, Invalid> {
    if text.len() > limits.bytes {
        return Err(limits.refuse(Exceeded::Size));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let (mut depth, mut keys, mut all_exact) = (0, 0, true);
    for token in tokens(text) {
        match token {
            Token::Open if depth == limits.depth => return Err(limits.refuse(Exceeded::Depth)),
            Token::Open => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            Token::Key(_) => keys += 1,
            Token::Number(literal) => all_exact = all_exact && is_exact(literal),
            Token::Comma => {}
        }
    }
    let value = serde_json::from_str(text).map_err(|error| {
        if error.is_eof() {
            Invalid::whole("must be complete JSON, but the text is cut off", None)
        } else {
            Invalid::whole(format!("must be JSON ({error})"), Some(quote(text)))
        }
    })?;
    if !all_exact {
        numbers::check_text(text)?;
    }
    if count_members(&value) != keys {
        let found = first_duplicate(text).map(|key| format!("{} twice", quote(&key)));
        return Err(Invalid::whole("must have each key only once", found));
    }
    Ok(value)
}

fn count_members(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_members).sum(),
        Value::Object(members) => {
            members.len() + members.values().map(count_members).sum::<usize>()
        }
        _ => 0,
    }
}

fn first_duplicate(text: &str) -> Option<String> {
    let mut open: Vec<HashSet<String>> = Vec::new();
    for token in tokens(text) {
        match token {
            Token::Open => open.push(HashSet::new()),
            Token::Close => drop(open.pop()),
            Token::Key(key) => {
                let duplicate = open.last_mut()?.replace(serde_json::from_str(key).ok()?);
                if duplicate.is_some() {
                    return duplicate;
                }
            }
            Token::Comma | Token::Number(_) => {}
        }
    }
    None
}
