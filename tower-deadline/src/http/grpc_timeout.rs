//! The `grpc-timeout` header: up to eight digits, then a unit.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

const NAME: HeaderName = HeaderName::from_static("grpc-timeout");
const LARGEST: u32 = 99_999_999;
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];

/// A malformed value is ignored, as tonic ignores it.
pub(super) fn read(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(NAME)?.to_str().ok()?;
    let (digits, unit) = UNITS
        .into_iter()
        .find_map(|(letter, unit)| Some((text.strip_suffix(letter)?, unit)))?;
    if digits.len() > 8 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    unit.checked_mul(digits.parse().ok()?)
}

/// Uses the finest unit that fits, and rounds up, so that our own timer is the first to fire.
pub(super) fn write(left: Duration, headers: &mut HeaderMap) {
    let value = UNITS.into_iter().find_map(|(letter, unit)| {
        let count = left.as_nanos().div_ceil(unit.as_nanos()).max(1);
        let count = u32::try_from(count).ok().filter(|&it| it <= LARGEST)?;
        HeaderValue::try_from(format!("{count}{letter}")).ok()
    });
    if let Some(value) = value {
        headers.insert(NAME, value);
    }
}
