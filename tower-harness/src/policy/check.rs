//! Finds what makes a policy unsafe or impossible.

use std::collections::HashMap;

use super::{
    ArgumentPolicy, Identity, Policy, PolicyError, Risk, ToolPolicy,
    complaints::{Complaints, Table},
};
use crate::{Effect, ToolDefinition};

pub(super) const POSITIVE: &str = "must be more than zero";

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
            for other in self.schemas_needed_to_reopen(name) {
                table.when(
                    !offered.contains_key(other.as_str()),
                    "",
                    format_args!(
                        "there is no tool {other:?}, whose schema says which fields the two share for \
                         `reopened_by`; add that tool, or list the fields of its `identity`"
                    ),
                );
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

    /// The tools that reopen `name` or that it reopens, and whose identity is all of their arguments.
    fn schemas_needed_to_reopen<'a>(
        &'a self,
        name: &'a String,
    ) -> impl Iterator<Item = &'a String> {
        let reopeners = &self.tools[name].reopened_by;
        self.enabled_tools()
            .filter(move |(other, it)| reopeners.contains(other) || it.reopened_by.contains(name))
            .filter(|(_, it)| !matches!(it.identity, Some(Identity::Fields(_))))
            .map(|(other, _)| other)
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
    /// Each argument that the policy names, with the key that does.
    pub(super) fn named_arguments(&self) -> impl Iterator<Item = (&'static str, &String)> {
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

pub(super) fn is_positive(number: Option<f64>) -> bool {
    number.is_none_or(|number| number.is_finite() && number > 0.0)
}
