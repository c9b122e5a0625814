use std::sync::Arc;

use serde_json::Value;
use tower_idempotent::Intent;
use tower_schema::{Limits, Schema};

use crate::{
    Invocation, Policy, ToolDefinition,
    identity::{Roles, owned_by},
    policy::{Complaints, Risk, ToolPolicy},
};

/// All that is known of one tool before any call: its policy, and its schemas compiled.
pub(crate) struct Spec {
    pub(crate) name: Arc<str>,
    /// As the model sees it: without the `key_argument`.
    pub(crate) definition: ToolDefinition,
    pub(crate) policy: ToolPolicy,
    pub(crate) arguments: Schema,
    pub(crate) result: Option<Schema>,
    /// Present if the tool's calls go through the ledger.
    pub(crate) roles: Option<Arc<Roles>>,
}

impl Spec {
    /// Gives `None` only after adding to `found`.
    pub(crate) fn compile(
        definition: &ToolDefinition,
        tool: ToolPolicy,
        policy: &Policy,
        found: &mut Complaints,
    ) -> Option<Self> {
        let mut table = found.about(&["tools", &definition.name]);
        let mut definition = definition.clone();
        if let Some(key) = &tool.key_argument {
            definition.retain_arguments(|name| name != key);
            let nested = definition.argument_names().contains(&key.as_str());
            table.when(
                nested,
                "key_argument",
                "must be in the schema's top-level `properties`",
            );
        }
        let kind = definition.parameters["type"].as_str();
        table.when(
            kind.is_some_and(|kind| kind != "object"),
            "",
            "its arguments must be an object; for none, use a struct with no fields",
        );
        let mut compile = |schema: &Value, limits, what| match Schema::new(schema.clone()) {
            Ok(schema) => Some(schema.limits(limits)),
            Err(error) => {
                table.when(true, "", format_args!("for its {what}, {error}"));
                None
            }
        };
        // What a tool has already done must not fail for its size.
        let unlimited = Limits::new().max_bytes(usize::MAX).max_depth(127);
        let result = definition
            .result
            .as_ref()
            .and_then(|schema| compile(schema, unlimited, "result"));
        Some(Self {
            name: definition.name.as_str().into(),
            arguments: compile(
                &definition.parameters,
                policy.arguments.limits(),
                "arguments",
            )?,
            result,
            roles: Roles::of(&definition, &tool, policy).map(Arc::new),
            definition,
            policy: tool,
        })
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.policy.risk != Risk::Auto
    }

    /// Which action a call is. Outside a durable run, only a tool with `roles` has one.
    pub(crate) fn intent(&self, call: &Invocation) -> Intent {
        let context = &call.parts.context;
        if let Some(undo) = &context.undo {
            return Intent::clone(undo);
        }
        let intent = match &self.roles {
            Some(roles) => roles.intent(call),
            None => owned_by(Intent::new(self.name.clone()), call).identity(&context.step),
        };
        match context.step {
            Some(_) => intent.held(),
            None => intent,
        }
    }

    /// Checks arguments that did not come from the model, such as a reviewer's.
    pub(crate) fn check_edit(&self, arguments: &Value) -> Result<(), String> {
        if !arguments.is_object() {
            return Err("The arguments must be a JSON object.".to_owned());
        }
        self.arguments
            .check(arguments)
            .map_err(|invalid| invalid.to_string())?;
        let complete = self
            .roles
            .as_ref()
            .map_or(Ok(()), |roles| roles.check(arguments));
        complete.map_err(|failure| failure.message().to_owned())
    }
}
