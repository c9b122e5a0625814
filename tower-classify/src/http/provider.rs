//! The error bodies of OpenAI, Anthropic, Gemini and Stripe. Only their codes are read: prose
//! speaks of quotas for passing limits too.

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use super::retry_after;
use crate::{Code, Failure};

/// Whether a body can change what this status means.
pub(super) fn may_refine(status: StatusCode) -> bool {
    matches!(status.as_u16(), 400 | 402 | 429)
}

/// The `error` member of a body.
pub(super) struct ProviderError(Value);

impl ProviderError {
    pub(super) fn parse(body: &[u8]) -> Option<Self> {
        let mut body: Value = serde_json::from_slice(body).ok()?;
        // Gemini sometimes puts the whole body in an array.
        let path = if body.is_array() {
            "/0/error"
        } else {
            "/error"
        };
        Some(Self(body.pointer_mut(path)?.take()))
    }

    /// The failure, where it is not the one that the status suggests.
    pub(super) fn failure(&self) -> Option<Failure> {
        let error = &self.0;
        let names = [
            &error["details"]["error_code"],
            &error["code"],
            &error["type"],
        ];
        let named = names
            .into_iter()
            .filter_map(Value::as_str)
            .find_map(by_name);
        named.or_else(|| self.is_daily_quota().then(credit_is_spent))
    }

    /// Gemini's `RetryInfo`.
    pub(super) fn retry_delay(&self) -> Option<Duration> {
        let delay = elements(&self.0["details"]).find_map(|it| it["retryDelay"].as_str())?;
        retry_after::from_decimal(delay.strip_suffix('s')?, 1.0)
    }

    /// Gemini's `QuotaFailure`. It suggests a delay of seconds even when the day's quota is gone.
    fn is_daily_quota(&self) -> bool {
        elements(&self.0["details"])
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
