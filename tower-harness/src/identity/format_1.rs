//! The recipe that the records of format 1 were made by. Stored keys depend on every line.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use tower_idempotent::Intent;

use super::{Recipe, shape::default_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Format1 {
    /// The policy and schema with which the store was first opened.
    pub(super) recipe: Recipe,
    /// Whether an argument that the schema does not name is part of an identity of "all".
    takes_any_name: bool,
    defaults: Vec<(String, Value)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Identity,
    MustMatch,
    Ignored,
}

impl Format1 {
    pub(super) fn new(schema: &Value, recipe: Recipe) -> Self {
        let properties = schema["properties"].as_object().into_iter().flatten();
        Self {
            takes_any_name: recipe.shape.root().properties.is_empty()
                || schema.get("patternProperties").is_some()
                || schema
                    .get("additionalProperties")
                    .is_some_and(|others| others != false),
            defaults: properties
                .filter_map(|(name, schema)| Some((name.clone(), default_of(schema)?.clone())))
                .collect(),
            recipe,
        }
    }

    pub(super) fn complete(&self, intent: Intent, arguments: &Value) -> Intent {
        let all = arguments.as_object().into_iter().flatten();
        let members: Vec<_> = all
            .map(|(name, value)| (self.role(name, value), name.as_str(), value))
            .collect();
        intent
            .identity(&Part(&members, Role::Identity))
            .must_match(&Part(&members, Role::MustMatch))
    }

    fn role(&self, name: &String, value: &Value) -> Role {
        let recipe = &self.recipe;
        let is_default = || {
            self.defaults
                .iter()
                .any(|(key, default)| key == name && default == value)
        };
        match &recipe.identity {
            Some(fields) if fields.contains(name) => Role::Identity,
            _ if value.is_null() || recipe.free_text.contains(name) || is_default() => {
                Role::Ignored
            }
            None if self.takes_any_name || recipe.shape.root().properties.contains_key(name) => {
                Role::Identity
            }
            _ => Role::MustMatch,
        }
    }
}

type Member<'a> = (Role, &'a str, &'a Value);

/// The arguments that have one role.
struct Part<'a>(&'a [Member<'a>], Role);

impl Serialize for Part<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let own = self.0.iter().filter(|(role, ..)| *role == self.1);
        serializer.collect_map(own.map(|&(_, name, value)| (name, WithoutNulls(value))))
    }
}

/// A value in which a null member and an absent one are the same, at any depth.
struct WithoutNulls<'a>(&'a Value);

impl Serialize for WithoutNulls<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            Value::Object(members) => {
                let present = members.iter().filter(|(_, value)| !value.is_null());
                serializer.collect_map(present.map(|(name, value)| (name, Self(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
