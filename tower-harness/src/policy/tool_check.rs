//! Finds the faults that one tool's table has by itself.

use std::collections::HashMap;

use super::{
    Identity, Risk, Scope, ToolPolicy,
    check::{POSITIVE, is_positive},
    complaints::Table,
};
use crate::Effect;

impl ToolPolicy {
    pub(super) fn check_safety(&self, table: &mut Table<'_>) {
        let (reads, recorded) = (self.effect == Effect::Read, self.is_recorded());
        let repeats = self.scope == Scope::Call;
        let no_fields = self.identity == Some(Identity::Fields(Vec::new()));
        table
            .when(
                self.effect == Effect::Write && !recorded || no_fields,
                "identity",
                r#"a write needs an identity: the arguments that say which action it is, or "all""#,
            )
            .when(
                self.irreversible && self.risk == Risk::Auto,
                "risk",
                r#"an irreversible tool cannot be "auto"; use "confirm" or "review""#,
            )
            .when(
                self.stale_for.is_some() && !reads,
                "stale_for",
                "only a read may be served from the cache",
            )
            .when(
                reads && self.irreversible,
                "irreversible",
                "a read has no effect to reverse",
            )
            .when(
                reads && self.identity.is_some(),
                "identity",
                "a read is never recorded, and takes no identity",
            )
            .when(
                reads && repeats,
                "scope",
                "a read is never recorded, and takes no scope",
            )
            .when(
                self.irreversible && repeats,
                "scope",
                r#"an irreversible tool cannot have "call", under which a repeat runs again"#,
            )
            .when(
                !self.reopened_by.is_empty() && repeats,
                "reopened_by",
                r#"has no use with scope = "call", under which a repeat runs anyway"#,
            )
            .when(
                self.applied_at
                    .as_ref()
                    .is_some_and(|at| !at.is_empty() && !at.starts_with('/')),
                "applied_at",
                r#"must be a JSON pointer, such as "/applied""#,
            );
        for (key, is_set) in [
            ("scope", self.scope == Scope::Forever),
            ("reopened_by", !self.reopened_by.is_empty()),
            ("key_argument", self.key_argument.is_some()),
            ("status_check", self.status_check.is_some()),
            ("generation", self.generation != 1),
            ("offer_status", self.offer_status),
            ("undo", self.undo.is_some()),
        ] {
            let unused = is_set && !recorded && self.effect != Effect::Write;
            table.when(unused, key, "applies only to a tool with an `identity`");
        }
        table.when(
            !reads
                && !self.fallback.is_empty()
                && (self.status_check.is_some() || self.undo.is_some()),
            "fallback",
            "cannot go with `status_check` or `undo`, which would miss what the fallback did",
        );
        for name in self
            .exact
            .iter()
            .filter(|name| self.free_text.contains(name))
        {
            table.when(
                true,
                "exact",
                format_args!("{name:?} is already in `free_text`"),
            );
        }
        let mut roles = HashMap::new();
        for (key, argument) in self.named_arguments() {
            if let Some(earlier) = roles.insert(argument, key) {
                table.when(
                    true,
                    key,
                    format_args!("{argument:?} is already in `{earlier}`"),
                );
            }
        }
    }

    pub(super) fn check_values(&self, table: &mut Table<'_>) {
        for fault in self.errors.iter().filter_map(|rule| rule.compile().err()) {
            table.when(true, "errors", fault);
        }
        table
            .when(self.timeout.is_zero(), "timeout", POSITIVE)
            .when(
                self.total_timeout.is_some_and(|time| time.is_zero()),
                "total_timeout",
                POSITIVE,
            )
            .when(self.key_lifetime.is_zero(), "key_lifetime", POSITIVE)
            .when(self.generation == 0, "generation", POSITIVE)
            .when(self.max_attempts == 0, "max_attempts", POSITIVE)
            .when(self.breaker_failures == 0, "breaker_failures", POSITIVE)
            .when(
                self.breaker_cooldown.is_zero(),
                "breaker_cooldown",
                POSITIVE,
            )
            .when(self.max_concurrent == Some(0), "max_concurrent", POSITIVE)
            .when(
                !is_positive(self.max_per_second),
                "max_per_second",
                POSITIVE,
            )
            .when(self.max_calls == Some(0), "max_calls", POSITIVE);
    }
}
