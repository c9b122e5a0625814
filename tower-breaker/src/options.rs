use std::time::Duration;

use tower_classify::ToolName;

use crate::{change::Hook, window::Rate};

#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) consecutive_failures: u32,
    pub(crate) failure_rate: Option<Rate>,
    pub(crate) slow_call_rate: Option<Rate>,
    pub(crate) slow_call: Duration,
    pub(crate) cooldown: Duration,
    pub(crate) max_keys: usize,
    pub(crate) key_expiry: Duration,
    pub(crate) unready_while_open: bool,
    pub(crate) on_change: Option<Hook>,
    pub(crate) name: ToolName,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            consecutive_failures: 5,
            failure_rate: None,
            slow_call_rate: None,
            slow_call: Duration::from_secs(5),
            cooldown: Duration::from_secs(30),
            max_keys: 10_000,
            key_expiry: Duration::from_secs(600),
            unready_while_open: false,
            on_change: None,
            name: ToolName::default(),
        }
    }
}

/// One circuit or many. Unnameable outside the crate, like the options.
pub trait Circuits {
    /// Fresh circuits that follow `options`.
    fn rebuild(self, options: Options) -> Self;
}

/// Circuits that can guard a service `S`. It is a bound of `Layer`, where its error is plain.
pub trait Guards<S>: Clone {}
