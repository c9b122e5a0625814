//! An error that comes in a stream, after the status has said 200.

use std::{error::Error, fmt};

use serde_json::Value;

use super::ProviderError;
use crate::{Failure, origin::Origin, recognise};

/// The event with which a model's provider broke off its stream. It is the
/// [`source`](Error::source) of the failure that [`Failure::from_model_event`] gives.
#[derive(Clone)]
#[non_exhaustive]
pub struct ErrorEvent {
    /// The event's data.
    pub data: Value,
}

impl Failure {
    /// What an event of a model's stream means, if it is an error: the same as that error would
    /// mean as the body of a response.
    ///
    /// The class suits a call that changes nothing. It does not prove that no work had begun.
    pub fn from_model_event(data: &Value) -> Option<Self> {
        let error = ProviderError::find(data)?;
        let mut failure = error.failure().unwrap_or_else(|| {
            let status = error.status();
            let message = format!("the stream ended with an error that stands for status {status}");
            recognise::status::failure(status, message)
        });
        if let Some(wait) = error.retry_delay() {
            failure = failure.with_retry_after(wait);
        }
        let event = ErrorEvent { data: data.clone() };
        Some(failure.with_origin(Origin::Downstream).with_source(event))
    }
}

impl ProviderError<'_> {
    /// The status that the provider would have given it.
    fn status(&self) -> u16 {
        let stated = self.0["code"].as_u64().and_then(|it| it.try_into().ok());
        let stated = stated.filter(|status| (400..600).contains(status));
        stated
            .or_else(|| self.names().find_map(status_of))
            .unwrap_or(500)
    }
}

fn status_of(name: &str) -> Option<u16> {
    // OpenAI has many codes for a request that it will not take, and adds to them.
    let is_refusal = ["invalid_", "image", "_policy", "data_residency"]
        .iter()
        .any(|part| name.contains(part));
    Some(match name {
        "authentication_error" | "invalid_api_key" => 401,
        "permission_error" => 403,
        "not_found_error" => 404,
        "request_too_large" => 413,
        "rate_limit_error" | "rate_limit_exceeded" | "slow_down" => 429,
        "api_error" | "server_error" => 500,
        "server_is_overloaded" => 503,
        "timeout_error" => 504,
        "overloaded_error" => 529,
        _ if is_refusal || name == "content_filter" => 400,
        _ => return None,
    })
}

impl fmt::Display for ErrorEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an error event in a model's stream")
    }
}

impl fmt::Debug for ErrorEvent {
    // An error may quote the prompt, which stays out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ErrorEvent").finish_non_exhaustive()
    }
}

impl Error for ErrorEvent {}
