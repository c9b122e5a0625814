//! How GitHub and AWS say more than their status does.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use super::retry_after::{self, text};

/// Whether a body can change what this status means.
pub(super) fn may_refine(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 402 | 429)
}

/// The codes with which AWS throttles, out of those that its SDKs retry as such.
const AWS_THROTTLING: [&str; 11] = [
    "BandwidthLimitExceeded",
    "EC2ThrottledException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// Whether this is a rate limit under another status than 429: GitHub's 403, or AWS's 400.
pub(super) fn is_throttling(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> bool {
    match status.as_u16() {
        400 => aws_code(headers, body).is_some_and(|code| AWS_THROTTLING.contains(&code)),
        403 => retry_after::from_headers(headers).is_some() || has_no_requests_left(headers),
        _ => false,
    }
}

/// The code is in a header, as `Code:url`; in JSON, as `namespace#Code`; or in XML.
fn aws_code<'a>(headers: &'a HeaderMap, body: &'a [u8]) -> Option<&'a str> {
    let name = text(headers, "x-amzn-errortype").or_else(|| {
        let body = str::from_utf8(body).ok()?;
        match body.trim_start().starts_with('<') {
            true => body.split_once("<Code>")?.1.split('<').next(),
            false => body.split_once(r#""__type""#)?.1.split('"').nth(1),
        }
    })?;
    name.split(':').next()?.rsplit('#').next()
}

fn has_no_requests_left(headers: &HeaderMap) -> bool {
    text(headers, "x-ratelimit-remaining") == Some("0")
}

/// GitHub's `x-ratelimit-reset`, in seconds since 1970. Where others put a delay, it lies in the past.
pub(super) fn until_reset(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    if !matches!(status.as_u16(), 403 | 429) || !has_no_requests_left(headers) {
        return None;
    }
    let seconds: u32 = text(headers, "x-ratelimit-reset")?.parse().ok()?;
    let then = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into());
    Some(retry_after::until(then, headers)).filter(|wait| !wait.is_zero())
}
