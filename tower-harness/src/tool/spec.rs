use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use tower_idempotent::{Intent, Ledger};
use tower_schema::Schema;

use super::schemas::{RESULT_LIMITS, foreign_schema};
use crate::{
    Invocation, Policy, ToolDefinition,
    identity::{Keys, Recipe, Relations, owned_by},
    policy::{Complaints, Risk, Scope, ToolPolicy},
    rules::Rules,
};

/// All that is known of one tool before any call: its policy, and its schemas compiled.
pub(crate) struct Spec {
    pub(crate) name: Arc<str>,
    /// As the model sees it: without the `key_argument`.
    pub(crate) definition: ToolDefinition,
    pub(crate) policy: ToolPolicy,
    pub(crate) arguments: Schema,
    pub(crate) result: Option<Schema>,
    pub(crate) recipe: Arc<Recipe>,
    /// Present if the policy gives some calls another risk.
    pub(crate) rules: Option<Rules>,
    /// Present if the tool has an identity.
    pub(crate) keys: Option<Arc<Keys>>,
    /// Absent until the other tools are [known](Self::relate).
    relations: Option<Relations>,
}

impl Spec {
    /// Gives `None` only after adding to `found`.
    pub(crate) fn compile(
        definition: &ToolDefinition,
        tool: ToolPolicy,
        policy: &Policy,
        ledger: &Ledger,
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
        let mut compile = |json: &Value, limits, part| {
            let (name, json) = (&definition.name, json.clone());
            let compiled = match definition.is_foreign {
                true => Ok(foreign_schema(name, part, json, tool.check_formats)),
                false => Schema::new(json),
            };
            if let Err(error) = &compiled {
                table.when(true, "", format_args!("for its {part}, {error}"));
            }
            Some(compiled.ok()?.limits(limits))
        };
        let result = definition
            .result
            .as_ref()
            .and_then(|schema| compile(schema, RESULT_LIMITS, "result"));
        let recipe = Recipe::new(&definition.parameters, &tool);
        let keys = || {
            Arc::new(Keys::new(
                &definition,
                &tool,
                &recipe,
                policy.run.window,
                ledger,
            ))
        };
        Some(Self {
            name: definition.name.as_str().into(),
            arguments: compile(
                &definition.parameters,
                policy.arguments.limits(),
                "arguments",
            )?,
            result,
            keys: tool.is_recorded().then(keys),
            recipe: Arc::new(recipe),
            rules: Rules::compile(&definition, &tool),
            relations: None,
            definition,
            policy: tool,
        })
    }

    /// Whether some call may need a person.
    pub(crate) fn is_gated(&self) -> bool {
        self.policy.highest_risk() != Risk::Auto
    }

    /// What the policy asks for this call.
    pub(crate) fn risk_of(&self, call: &Invocation) -> Risk {
        self.rules.as_ref().map_or(self.policy.risk, |rules| {
            rules.risk(self.recipe.with_defaults(call.arguments()), call.caller())
        })
    }

    /// Tells the tool of the others, given the recipes of all.
    pub(crate) fn relate(&mut self, policy: &Policy, recipes: &HashMap<String, Arc<Recipe>>) {
        self.relations = Some(Relations::of(&self.name, policy, recipes));
    }

    pub(crate) fn reopens_others(&self) -> bool {
        self.relations.as_ref().is_some_and(Relations::reopens_any)
    }

    /// Which action a call is. Outside a durable run, only a tool with `keys` has one.
    pub(crate) fn intent(&self, call: &Invocation) -> Intent {
        let context = &call.parts.context;
        let mut intent = match (&context.undo, &self.keys) {
            (None, Some(keys)) if self.policy.scope == Scope::Call => keys.intent_of_repeat(call),
            (None, Some(keys)) => keys.intent(call, context.sequence),
            (None, None) => owned_by(Intent::new(self.name.clone()), call).identity(&context.step),
            (Some(undo), keys) => match keys.as_ref().zip(undo.undoes()) {
                // It is worked out again, since a reviewer may have changed the arguments.
                Some((keys, step)) => keys.intent(call, None).undoing(step),
                None => Intent::clone(undo),
            },
        };
        if let Some(relations) = &self.relations {
            intent = intent.about(relations.topics(call.arguments(), call.run().is_some()));
        }
        intent = intent.attached(context.needs_attachment);
        intent = intent.with_fallback(!self.policy.fallback.is_empty());
        // A rollback uses none of the run's budgets.
        let is_counted = context.undo.is_none() && call.run().is_some();
        intent = intent.max_calls(self.policy.max_calls.filter(|_| is_counted));
        if call.is_step() {
            intent.held().sent_by(context.step)
        } else {
            intent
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
            .keys
            .as_ref()
            .map_or(Ok(()), |keys| keys.check(arguments));
        complete.map_err(|failure| failure.message().to_owned())
    }
}
