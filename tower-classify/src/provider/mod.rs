//! The errors that OpenAI, Anthropic, Gemini and Stripe write as JSON, in a body or in a stream.
//! Codes are read wherever there are any: prose speaks of quotas for passing limits too.

#[cfg(feature = "json")]
mod event;

use std::time::Duration;

use serde_json::Value;

#[cfg(feature = "json")]
pub use self::event::ErrorEvent;
use crate::{Code, Failure, wait};

/// How those who have no code for it say that the context is full.
const CONTEXT_IS_FULL: [&str; 6] = [
    // Anthropic
    "prompt is too long",
    "exceed context limit",
    // Gemini
    "exceeds the maximum number of tokens allowed",
    // Servers that follow OpenAI, such as vLLM, DeepSeek, OpenRouter and xAI
    "maximum context length",
    "maximum prompt length",
    "exceeds the context window",
];

/// The error in a body. Providers do not agree on the types of its fields.
pub(crate) struct ProviderError<'a>(&'a Value);

impl<'a> ProviderError<'a> {
    pub(crate) fn find(body: &'a Value) -> Option<Self> {
        // Gemini sometimes puts the whole body in an array.
        let body = body.get(0).unwrap_or(body);
        let mut members = [&body["error"], &body["response"]["error"]].into_iter();
        let member = members.find(|error| match error {
            Value::Object(fields) => !fields.is_empty(),
            Value::String(message) => !message.is_empty(),
            _ => false,
        });
        let is_itself = body["type"] == "error" || body["object"] == "error";
        member.or(is_itself.then_some(body)).map(Self)
    }

    /// The failure, where it is not the one that the status suggests.
    pub(crate) fn failure(&self) -> Option<Failure> {
        self.names()
            .find_map(by_name)
            .or_else(|| (self.is_daily_quota() || self.is_low_credit()).then(credit_is_spent))
            .or_else(|| self.is_full_context().then(context_is_full))
    }

    /// Gemini's `RetryInfo`.
    pub(crate) fn retry_delay(&self) -> Option<Duration> {
        let delay = elements(&self.0["details"]).find_map(|it| it["retryDelay"].as_str())?;
        wait::from_decimal(delay.strip_suffix('s')?, 1.0)
    }

    /// Its codes, the most exact one first.
    fn names(&self) -> impl Iterator<Item = &'a str> {
        let error = self.0;
        [
            &error["details"]["error_code"],
            &error["code"],
            &error["type"],
        ]
        .into_iter()
        .filter_map(Value::as_str)
    }

    fn message(&self) -> &'a str {
        let message = self.0.get("message").unwrap_or(self.0);
        message.as_str().unwrap_or_default()
    }

    /// Anthropic gives this the type of any bad request, so only its message tells.
    fn is_low_credit(&self) -> bool {
        self.0["type"] == "invalid_request_error"
            && self.message().starts_with("Your credit balance is too low")
    }

    fn is_full_context(&self) -> bool {
        let message = self.message();
        CONTEXT_IS_FULL.iter().any(|words| message.contains(words))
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
        "context_length_exceeded" | "exceed_context_size_error" => context_is_full(),
        // OpenAI's Responses, Groq and Mistral say these with a 400.
        "model_not_found" | "model_decommissioned" | "invalid_model" => {
            Failure::new(Code::NotFound, "the model is retired, or does not exist")
        }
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

fn context_is_full() -> Failure {
    Failure::new(
        Code::TooLarge,
        "the input is longer than the model's context",
    )
}
