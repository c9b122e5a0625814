//! Finds what makes a policy unsafe or impossible.

use std::collections::HashMap;

use super::{
    ArgumentPolicy, Identity, Policy, PolicyError, Risk, Scope, ToolPolicy,
    complaints::{Complaints, Table},
};
use crate::{Effect, ToolDefinition};

const POSITIVE: &str = "must be more than zero";

impl Policy {
    /// Lists every fault that shows without the tools' definitions.
    pub fn check(&self) -> Result<(), PolicyError> {
        self.complaints_against([]).into_result(self)
    }

    /// Lists every fault, also a tool or an argument that the policy names and `tools` lacks.
    pub fn check_against(&self, tools: &[ToolDefinition]) -> Result<(), PolicyError> {
        self.complaints_against(tools).into_result(self)
    }

    pub(crate) fn complaints_against<'a>(
        &self,
        tools: impl IntoIterator<Item = &'a ToolDefinition>,
    ) -> Complaints {
        let mut found = self.complaints();
        let mut offered = HashMap::new();
        for tool in tools.into_iter().filter(|it| self.is_enabled(&it.name)) {
            let twice = offered.insert(tool.name.as_str(), tool).is_some();
            found
                .about(&["tools", &tool.name])
                .when(twice, "", "two tools have this name");
        }
        for (name, policy) in self.enabled_tools() {
            let definition = offered.get(name.as_str()).copied();
            policy.check_rules(
                definition,
                &self.gateway,
                &mut found.about(&["tools", name]),
            );
        }
        for (name, policy) in &self.tools {
            let Some(definition) = offered.get(name.as_str()) else {
                continue;
            };
            let mut table = found.about(&["tools", name]);
            let exact = under_keys([("exact", &policy.exact)]);
            for (key, argument) in policy.named_arguments().chain(exact) {
                let known = definition.argument_names();
                table.when(
                    !known.contains(&argument.as_str()),
                    key,
                    format_args!("the tool has no argument {argument:?}; it has {known:?}"),
                );
            }
            let undo = policy.undo.as_deref();
            if let Some(undo) = undo.and_then(|it| self.tools.get(it).zip(offered.get(it).copied()))
            {
                policy.check_undo_fits(definition, undo, &mut table);
            }
            // One that is not listed either, or is switched off, has been reported already.
            for (key, other) in policy.named_tools() {
                let missing = self.tools.contains_key(other)
                    && self.is_enabled(other)
                    && !offered.contains_key(other.as_str());
                let needed = key != "reopened_by";
                table.when(
                    missing && needed,
                    key,
                    format_args!("there is no tool {other:?}"),
                );
            }
        }
        found
    }

    fn complaints(&self) -> Complaints {
        let mut found = Complaints::default();
        found
            .about(&["run"])
            .when(self.run.deadline.is_zero(), "deadline", POSITIVE)
            .when(self.run.max_steps == 0, "max_steps", POSITIVE)
            .when(self.run.max_tokens == Some(0), "max_tokens", POSITIVE)
            .when(!is_positive(self.run.max_cost), "max_cost", POSITIVE)
            .when(self.run.window.is_zero(), "window", POSITIVE);
        let model = &self.model;
        found
            .about(&["model"])
            .when(model.timeout.is_zero(), "timeout", POSITIVE)
            .when(model.max_attempts == 0, "max_attempts", POSITIVE)
            .when(model.breaker_failures == 0, "breaker_failures", POSITIVE)
            .when(
                model.breaker_cooldown.is_zero(),
                "breaker_cooldown",
                POSITIVE,
            )
            .when(model.max_stream_bytes == 0, "max_stream_bytes", POSITIVE);
        found
            .about(&["arguments"])
            .when(self.arguments.max_bytes == 0, "max_bytes", POSITIVE)
            .when(
                !(1..=ArgumentPolicy::DEEPEST).contains(&self.arguments.max_depth),
                "max_depth",
                "must be 1 to 100",
            );
        found.about(&["approval"]).when(
            self.approval.expires_after.is_zero(),
            "expires_after",
            POSITIVE,
        );
        self.review.check(&mut found.about(&["review"]));
        for (name, variable) in &self.review.token_env {
            found.about(&["review", "token_env"]).when(
                self.gateway.token_env.values().any(|it| it == variable),
                name,
                "a caller has this variable too, and could then approve its own calls",
            );
        }
        let has_no_time = self.gateway.forward_timeout.is_zero();
        found
            .about(&["gateway"])
            .when(has_no_time, "forward_timeout", POSITIVE);
        let both = self.store.url.is_some() && self.store.url_env.is_some();
        found
            .about(&["store"])
            .when(both, "url_env", "give `url` or `url_env`, not both");
        for (name, server) in &self.servers {
            server.check(&mut found.about(&["servers", name]));
        }
        self.check_notify(&mut found);
        let inherited = self.defaults.fill(ToolPolicy::read());
        inherited.check_values(&mut found.about(&["defaults"]));
        for (name, tool) in self.enabled_tools() {
            let mut table = found.about(&["tools", name]);
            tool.check_safety(&mut table);
            tool.check_values(&mut table);
            tool.check_undo(&mut table);
            self.check_named_tools(name, tool, &mut table);
        }
        found
    }

    fn check_named_tools(&self, name: &str, tool: &ToolPolicy, table: &mut Table<'_>) {
        for (key, other_name) in tool.named_tools() {
            let Some(other) = self.tools.get(other_name) else {
                table.when(
                    true,
                    key,
                    format_args!("the policy lists no tool {other_name:?}"),
                );
                continue;
            };
            let reads = other.effect == Effect::Read;
            let fault = match key {
                _ if other_name == name => "is this tool itself",
                "reopened_by" if !reads => continue,
                _ if !self.is_enabled(other_name) => {
                    "is switched off; set its `enabled = true`, or take it out of this key"
                }
                "fallback" if reads != (tool.effect == Effect::Read) => {
                    "cannot stand in: one of the two is a read and the other is not"
                }
                "fallback" if !reads && other.may_be_riskier_than(tool) => {
                    "has a higher risk, and would run under this tool's approval"
                }
                "fallback" if other.effect == Effect::Write && !tool.is_recorded() => {
                    "is a write, so this tool needs an `identity` to keep it from running twice"
                }
                "status_check" if !reads || other.highest_risk() != Risk::Auto => {
                    r#"must have effect = "read" and risk = "auto""#
                }
                "undo" | "reopened_by" if reads => "is a read, which reverses nothing",
                "undo" if other.undo.is_some() => {
                    "has an undo of its own, so a rollback would reverse the reversal"
                }
                _ => continue,
            };
            table.when(true, key, format_args!("{other_name:?} {fault}"));
        }
    }
}

impl ToolPolicy {
    fn check_safety(&self, table: &mut Table<'_>) {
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

    fn check_values(&self, table: &mut Table<'_>) {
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

    /// Each argument that the policy names, with the key that does.
    fn named_arguments(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let identity = match &self.identity {
            Some(Identity::Fields(fields)) => fields.as_slice(),
            _ => &[],
        };
        under_keys([
            ("identity", identity),
            ("free_text", &self.free_text),
            ("key_argument", self.key_argument.as_slice()),
        ])
    }

    /// Each other tool that the policy names, with the key that does.
    fn named_tools(&self) -> impl Iterator<Item = (&'static str, &String)> {
        under_keys([
            ("fallback", &self.fallback),
            ("reopened_by", &self.reopened_by),
            ("status_check", self.status_check.as_slice()),
            ("undo", self.undo.as_slice()),
        ])
    }
}

fn under_keys<'a, const N: usize>(
    lists: [(&'static str, &'a [String]); N],
) -> impl Iterator<Item = (&'static str, &'a String)> {
    lists
        .into_iter()
        .flat_map(|(key, names)| names.iter().map(move |name| (key, name)))
}

fn is_positive(number: Option<f64>) -> bool {
    number.is_none_or(|number| number.is_finite() && number > 0.0)
}
