use http::{HeaderMap, StatusCode, header};

use super::{provider, retry_after, stated};
use crate::{Class, Code, Failure, origin::Origin, provider::ProviderError, recognise};

pub(super) fn is_error(status: StatusCode) -> bool {
    status.as_u16() >= 400
}

impl Failure {
    /// What an error status means, for a client that is not a service. `None` below 400.
    pub fn from_status(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        classify(status, headers, &[], false)
    }
}

/// The failure that a response amounts to. `keyed` says whether its request had an idempotency key.
pub(crate) fn classify(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    keyed: bool,
) -> Option<Failure> {
    if !is_error(status) {
        return None;
    }
    let json = (provider::may_refine(status) && !body.is_empty())
        .then(|| serde_json::from_slice(body).ok())
        .flatten();
    let provider = json.as_ref().and_then(ProviderError::find);
    let wait = retry_after::from_headers(headers)
        .or_else(|| provider.as_ref()?.retry_delay())
        .or_else(|| provider::until_reset(status, headers));

    let (space, reason) = status.canonical_reason().map_or(("", ""), |it| (" ", it));
    let message = ["the service answered ", status.as_str(), space, reason].concat();
    let guess = match provider.and_then(|error| error.failure()) {
        Some(failure) => failure,
        None if keyed && status == StatusCode::CONFLICT => stated::in_progress(message),
        None if provider::is_throttling(status, headers, body) => {
            Failure::new(Code::RateLimited, message)
        }
        None => recognise::status::failure(status.as_u16(), message),
    };

    let mut failure = stated::read(headers, guess);
    match should_retry(headers) {
        Some(false) => failure = failure.without_retries(),
        // A wish for a retry does not say that nothing happened, so doubt stays.
        Some(true) if failure.class() == Class::Fatal => {
            failure = Failure::retryable(failure.message().to_owned());
        }
        Some(true) if failure.code() == Code::Rejected => {
            failure = Failure::ambiguous(failure.message().to_owned());
        }
        _ => {}
    }
    let failure = failure.with_origin(Origin::Downstream);
    Some(match wait {
        Some(wait) => failure.with_retry_after(wait),
        None => failure,
    })
}

fn should_retry(headers: &HeaderMap) -> Option<bool> {
    ["x-should-retry", "stripe-should-retry"]
        .into_iter()
        .find_map(|name| retry_after::text(headers, name)?.parse().ok())
}

/// Refuses a response whose content is of none of the `expected` media types.
pub(crate) fn check_content_type(
    status: StatusCode,
    headers: &HeaderMap,
    expected: &[impl AsRef<str>],
) -> Option<Failure> {
    let has_content = !status.is_informational() && !matches!(status.as_u16(), 204 | 205 | 304);
    let first = expected.first().filter(|_| has_content)?.as_ref();
    let actual = headers.get(header::CONTENT_TYPE);
    if actual.is_some_and(|actual| actual == first) {
        return None;
    }
    let actual = actual
        .and_then(|value| value.to_str().ok()?.split(';').next())
        .unwrap_or("")
        .trim();
    if expected.iter().any(|it| is_kind_of(actual, it.as_ref())) {
        return None;
    }
    let message = format!("the service answered with something other than {first}");
    Some(Failure::new(Code::InvalidResult, message))
}

/// `application/ld+json` is a kind of `application/json`, and `application/grpc+proto` of
/// `application/grpc`.
fn is_kind_of(actual: &str, expected: &str) -> bool {
    actual.eq_ignore_ascii_case(expected)
        || actual.rsplit_once('+').is_some_and(|(base, suffix)| {
            let syntax = expected.strip_prefix("application/").unwrap_or(expected);
            base.eq_ignore_ascii_case(expected) || suffix.eq_ignore_ascii_case(syntax)
        })
}
