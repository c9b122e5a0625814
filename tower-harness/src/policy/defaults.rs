//! The keys that are written once for all tools.

use std::time::Duration;

use serde::Deserialize;

use super::{ErrorRule, Policy, ToolPolicy};
use crate::Effect;

/// Declares each key once: its field, its setter, and how a tool inherits it.
macro_rules! defaults {
    ($($(#[$attribute:meta])* $key:ident: $type:ty;)*) => {
        /// The `[defaults]` table: values for every tool that does not set the key itself, whether
        /// or not the policy lists it.
        ///
        /// ```
        /// use std::time::Duration;
        /// use tower_harness::policy::{Policy, ToolDefaults, ToolPolicy};
        ///
        /// let policy = Policy::new()
        ///     .defaults(ToolDefaults::new().timeout(Duration::from_secs(60)))
        ///     .tool("search", ToolPolicy::read());
        /// assert_eq!(policy.for_tool("search").timeout, Duration::from_secs(60));
        /// ```
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        #[must_use]
        pub struct ToolDefaults {$(
            #[doc = concat!(
                "The default of [`", stringify!($key), "`](ToolPolicy#structfield.", stringify!($key), ")."
            )]
            $(#[$attribute])*
            pub $key: Option<$type>,
        )*}

        impl ToolDefaults {
            $(
                #[doc = concat!("Sets [`", stringify!($key), "`](#structfield.", stringify!($key), ").")]
                pub fn $key(mut self, value: $type) -> Self {
                    self.$key = Some(value);
                    self
                }
            )*

            /// A field that was assigned directly is known as set by its value alone.
            pub(super) fn fill(&self, mut tool: ToolPolicy) -> ToolPolicy {
                let plain = ToolPolicy::new(tool.effect, tool.risk);
                $(
                    if let Some(value) = &self.$key
                        && tool.$key == plain.$key
                        && !tool.stated.has(stringify!($key))
                    {
                        tool.$key = value.to_owned().into();
                    }
                )*
                tool
            }
        }
    };
}

defaults! {
    enabled: bool;
    #[serde(with = "humantime_serde")]
    timeout: Duration;
    #[serde(with = "humantime_serde")]
    total_timeout: Duration;
    max_attempts: u32;
    breaker_failures: u32;
    #[serde(with = "humantime_serde")]
    breaker_cooldown: Duration;
    max_concurrent: u32;
    max_per_second: f64;
    coerce: bool;
    errors: Vec<ErrorRule>;
    errors_change_nothing: bool;
    #[serde(with = "humantime_serde")]
    key_lifetime: Duration;
    #[serde(with = "humantime_serde")]
    settle_after: Duration;
    /// Only reads take it.
    #[serde(with = "humantime_serde")]
    stale_for: Duration;
}

impl ToolDefaults {
    /// Sets no key.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Policy {
    /// Sets the `[defaults]` table.
    #[must_use]
    pub fn defaults(mut self, defaults: ToolDefaults) -> Self {
        self.defaults = defaults;
        self
    }

    /// What holds for the tool of this name, listed or not, with the defaults filled in.
    pub fn for_tool(&self, name: &str) -> ToolPolicy {
        let own = self.tools.get(name).cloned();
        let own = own.unwrap_or_else(ToolPolicy::unlisted);
        let stale_for = own.stale_for;
        let mut tool = self.defaults.fill(own);
        if tool.effect != Effect::Read {
            tool.stale_for = stale_for;
        }
        tool
    }

    /// The listed tools that are not switched off, as they were written.
    pub(crate) fn enabled_tools(&self) -> impl Iterator<Item = (&String, &ToolPolicy)> {
        self.tools.iter().filter(|(name, _)| self.is_enabled(name))
    }

    /// Whether the tool of this name is listed to a model, and can be called.
    pub fn is_enabled(&self, name: &str) -> bool {
        self.for_tool(name).enabled
    }
}
