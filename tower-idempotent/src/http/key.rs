//! Reading `Idempotency-Key`.

use std::borrow::Cow;

use http::HeaderMap;
use tower_classify::{Code, Failure};

use super::IDEMPOTENCY_KEY;

const MAX_LENGTH: usize = 255;

/// The key, whether it is a quoted string, as the draft has it, or bare, as Stripe's clients send it.
pub(super) fn read(headers: &HeaderMap) -> Result<Cow<'_, str>, Failure> {
    let mut values = headers.get_all(IDEMPOTENCY_KEY).iter();
    let key = match (values.next(), values.next()) {
        (None, _) => Err("this request needs an `Idempotency-Key`"),
        (Some(_), Some(_)) => Err("`Idempotency-Key` must be given only once"),
        (Some(value), None) => value.to_str().ok().and_then(parse).ok_or(
            "`Idempotency-Key` must be 1 to 255 printable ASCII characters, bare or in double quotes",
        ),
    };
    key.map_err(|fault| Failure::new(Code::InvalidArguments, fault))
}

fn parse(value: &str) -> Option<Cow<'_, str>> {
    let value = value.trim_ascii();
    let key = match value.strip_prefix('"') {
        Some(rest) => Cow::Owned(unquote(rest)?),
        None => Cow::Borrowed(value),
    };
    ((1..=MAX_LENGTH).contains(&key.len()) && !key.contains('\t')).then_some(key)
}

/// Reads a structured-field string from after its opening quote.
fn unquote(rest: &str) -> Option<String> {
    let (mut key, mut chars) = (String::with_capacity(rest.len()), rest.chars());
    loop {
        key.push(match chars.next()? {
            '"' => return chars.next().is_none().then_some(key),
            '\\' => chars.next().filter(|next| matches!(next, '"' | '\\'))?,
            other => other,
        });
    }
}
