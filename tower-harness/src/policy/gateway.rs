use std::{collections::BTreeMap, num::NonZeroU16, time::Duration};

use serde::Deserialize;

/// The `[gateway]` table: who may use a gateway over HTTP.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GatewayPolicy {
    /// For each caller, the environment variable that holds its bearer token. By default there is
    /// one, `default`, whose token is in `TOWER_HARNESS_TOKEN`.
    pub token_env: BTreeMap<String, String>,
    /// The origins from which a browser may call, as `https://app.example:443` or
    /// `http://localhost:*`. Loopback by default. A request without an `Origin` is not a browser's.
    pub allowed_origins: Vec<String>,
    /// The time that a server has for a request that is no tool call, such as the read of a
    /// resource. 30 seconds by default.
    #[serde(with = "humantime_serde")]
    pub forward_timeout: Duration,
    /// The requests that each caller may have in progress. 512 by default.
    pub max_requests: NonZeroU16,
    /// The sessions that each caller may have. One more ends its idlest. 1,024 by default.
    pub max_sessions: NonZeroU16,
}

impl Default for GatewayPolicy {
    fn default() -> Self {
        let loopback = ["localhost", "127.0.0.1", "[::1]"];
        Self {
            token_env: [("default".into(), "TOWER_HARNESS_TOKEN".into())].into(),
            allowed_origins: loopback.map(|host| format!("http://{host}:*")).into(),
            forward_timeout: Duration::from_secs(30),
            max_requests: const { NonZeroU16::new(512).unwrap() },
            max_sessions: const { NonZeroU16::new(1024).unwrap() },
        }
    }
}
