use std::time::Duration;

use serde::Deserialize;

/// The `[run]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RunPolicy {
    /// The time that one turn of a run may take, less its waits for approval. 15 minutes by default,
    /// which outlasts the default `settle_after`.
    #[serde(with = "humantime_serde")]
    pub deadline: Duration,
    /// The tool calls that one turn may make. 50 by default.
    pub max_steps: u32,
    /// The tokens that a run's model calls may use.
    pub max_tokens: Option<u64>,
    /// What a run's model calls may cost, in the unit that they report.
    pub max_cost: Option<f64>,
    /// How long a finished write suppresses its duplicates, for calls that name no run. Ten minutes
    /// by default.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
}

impl Default for RunPolicy {
    fn default() -> Self {
        Self {
            deadline: Duration::from_mins(15),
            max_steps: 50,
            max_tokens: None,
            max_cost: None,
            window: Duration::from_mins(10),
        }
    }
}

/// The `[model]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelPolicy {
    /// The time for one attempt. Each event of a stream starts it again. Two minutes by default.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The attempts at each model. Three by default.
    pub max_attempts: u32,
    /// The calls in a row that open a model's breaker by failing, each after its retries. Five by
    /// default.
    pub breaker_failures: u32,
    /// How long an open breaker waits before it lets one call through. 30 seconds by default.
    #[serde(with = "humantime_serde")]
    pub breaker_cooldown: Duration,
    /// The bytes that one streamed reply may take on the wire. 64 MiB by default.
    pub max_stream_bytes: usize,
}

impl Default for ModelPolicy {
    fn default() -> Self {
        Self {
            timeout: Duration::from_mins(2),
            max_attempts: 3,
            breaker_failures: 5,
            breaker_cooldown: Duration::from_secs(30),
            max_stream_bytes: 64 << 20,
        }
    }
}
