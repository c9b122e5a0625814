//! The `grpc-timeout` header: up to eight digits, then a unit.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use tower_classify::http::find;

const NAME: HeaderName = HeaderName::from_static("grpc-timeout");
const LARGEST: u128 = 99_999_999;
const UNITS: [(u8, Duration); 6] = [
    (b'n', Duration::from_nanos(1)),
    (b'u', Duration::from_micros(1)),
    (b'm', Duration::from_millis(1)),
    (b'S', Duration::from_secs(1)),
    (b'M', Duration::from_secs(60)),
    (b'H', Duration::from_secs(3600)),
];

/// A malformed value is ignored, as tonic ignores it.
pub(super) fn read(headers: &HeaderMap) -> Option<Duration> {
    let (last, digits) = find(headers, "grpc-timeout")?.as_bytes().split_last()?;
    let (_, unit) = UNITS.iter().find(|(letter, _)| letter == last)?;
    if !(1..=8).contains(&digits.len()) {
        return None;
    }
    let append = |count, &digit| Some(count * 10 + char::from(digit).to_digit(10)?);
    unit.checked_mul(digits.iter().try_fold(0, append)?)
}

/// Uses the finest unit that fits, and rounds up, so that our own timer is the first to fire.
pub(super) fn write(left: Duration, headers: &mut HeaderMap) {
    let left = left.as_nanos().max(1);
    let fits = |(_, unit): &&(u8, Duration)| left <= LARGEST * unit.as_nanos();
    let Some((letter, unit)) = UNITS.iter().find(fits) else {
        return;
    };
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(left.div_ceil(unit.as_nanos()) as u32);
    let mut text = [*letter; 9];
    text[..digits.len()].copy_from_slice(digits.as_bytes());
    if let Ok(value) = HeaderValue::from_bytes(&text[..=digits.len()]) {
        headers.insert(NAME, value);
    }
}
