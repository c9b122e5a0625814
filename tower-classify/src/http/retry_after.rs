use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

/// Longer than anyone waits, yet safe to add to an instant.
const LONGEST: f64 = u32::MAX as f64;

/// The wait that `retry-after-ms` or else `Retry-After` asks for.
pub(super) fn from_headers(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| text(headers, name);
    let retry_after = header::RETRY_AFTER;

    text("retry-after-ms")
        .and_then(|millis| from_decimal(millis, 1000.0))
        .or_else(|| from_decimal(text(retry_after.as_str())?, 1.0))
        .or_else(|| {
            let then = date(headers, retry_after.as_str())?;
            Some(until(then, headers))
        })
}

/// By the server's own clock where it gives one, so that ours being wrong is harmless.
pub(super) fn until(then: SystemTime, headers: &HeaderMap) -> Duration {
    let now = date(headers, "date").unwrap_or_else(SystemTime::now);
    then.duration_since(now).unwrap_or_default()
}

/// `name` is in lower case.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(super::message::find(headers, name)?.to_str().ok()?.trim())
}

fn date(headers: &HeaderMap, name: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers, name)?).ok()
}

/// A decimal number of units, of which `per_second` make a second.
pub(super) fn from_decimal(text: &str, per_second: f64) -> Option<Duration> {
    // `f64` would also read signs, exponents, "inf" and "NaN".
    if !text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) {
        return None;
    }
    let seconds = (text.parse::<f64>().ok()? / per_second).min(LONGEST);
    // Over a long wait a float is off by some nanoseconds, which the nearest microsecond mends.
    Some(Duration::from_micros((seconds * 1e6).round() as u64))
}
