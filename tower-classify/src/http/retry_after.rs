use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

use crate::wait::from_decimal;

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
