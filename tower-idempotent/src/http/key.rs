//! Reading `Idempotency-Key`.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};
use tower_classify::{Code, Failure};

use super::IDEMPOTENCY_KEY;

const MAX_LENGTH: usize = 255;

/// The key, whether it is a quoted string, as the draft has it, or bare, as Stripe's clients send it.
pub(super) fn read(headers: &HeaderMap) -> Option<Result<Cow<'_, str>, Failure>> {
    static NAME: HeaderName = IDEMPOTENCY_KEY;
    let mut values = headers.get_all(&NAME).iter();
    let key = match (values.next()?, values.next()) {
        (_, Some(_)) => Err("`Idempotency-Key` must be given only once"),
        (value, None) => parse(value.as_bytes()).ok_or(
            "`Idempotency-Key` must be 1 to 255 printable ASCII characters, bare or in double quotes",
        ),
    };
    Some(key.map_err(|fault| Failure::new(Code::InvalidArguments, fault)))
}

pub(super) fn missing() -> Failure {
    Failure::new(
        Code::InvalidArguments,
        "this request needs an `Idempotency-Key`",
    )
}

fn parse(value: &[u8]) -> Option<Cow<'_, str>> {
    let value = value.trim_ascii();
    let is_printable = value
        .iter()
        .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    let value = str::from_utf8(value).ok().filter(|_| is_printable)?;
    let key = match value.strip_prefix('"') {
        Some(rest) => Cow::Owned(unquote(rest)?),
        None => Cow::Borrowed(value),
    };
    (1..=MAX_LENGTH).contains(&key.len()).then_some(key)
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
