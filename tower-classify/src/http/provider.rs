//! How OpenAI, Anthropic, Gemini, Stripe, GitHub and AWS say more than their status does. Codes are
//! read wherever there are any: prose speaks of quotas for passing limits too.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::retry_after::{self, text};
use crate::{Code, Failure};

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

/// The `error` member of a body. Providers do not agree on the types of its fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ProviderError {
    code: Value,
    #[serde(rename = "type")]
    kind: Value,
    message: Value,
    details: Value,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: ProviderError,
}

impl ProviderError {
    pub(super) fn parse(body: &[u8]) -> Option<Self> {
        let body: ErrorBody = match body.trim_ascii_start().first()? {
            // Gemini sometimes puts the whole body in an array.
            b'[' => ErrorBody::deserialize(serde_json::from_slice::<Value>(body).ok()?.get(0)?),
            _ => serde_json::from_slice(body),
        }
        .ok()?;
        Some(body.error)
    }

    /// The failure, where it is not the one that the status suggests.
    pub(super) fn failure(&self) -> Option<Failure> {
        let named = [&self.details["error_code"], &self.code, &self.kind]
            .into_iter()
            .filter_map(Value::as_str)
            .find_map(by_name);
        named.or_else(|| (self.is_daily_quota() || self.is_low_credit()).then(credit_is_spent))
    }

    /// Anthropic gives this the type of any bad request, so only its message tells.
    fn is_low_credit(&self) -> bool {
        let message = self.message.as_str().unwrap_or_default();
        self.kind == "invalid_request_error"
            && message.starts_with("Your credit balance is too low")
    }

    /// Gemini's `RetryInfo`.
    pub(super) fn retry_delay(&self) -> Option<Duration> {
        let delay = elements(&self.details).find_map(|it| it["retryDelay"].as_str())?;
        retry_after::from_decimal(delay.strip_suffix('s')?, 1.0)
    }

    /// Gemini's `QuotaFailure`. It suggests a delay of seconds even when the day's quota is gone.
    fn is_daily_quota(&self) -> bool {
        elements(&self.details)
            .flat_map(|detail| elements(&detail["violations"]))
            .filter_map(|violation| violation["quotaId"].as_str())
            .any(|id| id.contains("PerDay") || id.contains("Daily"))
    }
}

fn elements(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn by_name(name: &str) -> Option<Failure> {
    Some(match name {
        "insufficient_quota"
        | "credit_balance_exhausted"
        | "organization_spend_limit_exceeded"
        | "project_spend_limit_exceeded"
        | "api_key_spend_limit_exceeded"
        | "billing_error"
        | "enforced_spend_limit_reached" => credit_is_spent(),
        "context_length_exceeded" => Failure::new(
            Code::TooLarge,
            "the input is longer than the model's context",
        ),
        // Stripe's 402 is about the customer's card, and not about our account.
        "card_error" => Failure::fatal("the card was declined"),
        // This request did nothing, but an earlier one with its key may have.
        "idempotency_error" => Failure::new(
            Code::Conflict,
            "the service has already seen this key with other parameters",
        )
        .after_effect(),
        _ => return None,
    })
}

fn credit_is_spent() -> Failure {
    Failure::new(Code::QuotaExhausted, "the credit or quota is spent")
}
