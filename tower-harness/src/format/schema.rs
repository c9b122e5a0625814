//! Brings JSON Schema into the form that providers take, and Gemini's own form into JSON Schema.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use schemars::{
    Schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value, json};
use tower_schema::referent;

use super::{Format, arguments::Renames};

/// OpenAI and Anthropic refuse the whole request if one tool has one of these at its root.
const REFUSED_AT_ROOT: [&str; 6] = ["$ref", "allOf", "anyOf", "oneOf", "enum", "not"];

/// How many references and combinators deep the root's properties are looked for.
const DEEPEST: usize = 32;

/// A schema for the same arguments with a plain object at its root, or `None` if it takes no object.
pub(super) fn for_provider(format: Format, original: &Value) -> Option<(Value, Renames)> {
    let mut root = match original {
        Value::Object(root) if admits(original, "object").unwrap_or(true) => root.clone(),
        Value::Bool(true) => Map::new(),
        _ => return None,
    };
    root.remove("$schema");
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    let refused = REFUSED_AT_ROOT
        .iter()
        .filter_map(|&key| root.remove_entry(key));
    let refused: Map<_, _> = refused.collect();
    if !refused.is_empty() {
        flatten(&mut root, original, refused);
    }
    let renames = Renames::apply(format, &mut root);
    let root = Value::Object(root);
    let mended = each_subschema(&root, |schema| mend(schema, original, &root));
    Some((mended, renames))
}

/// Lifts the properties of every branch to the root, and leaves the rule itself in words.
fn flatten(root: &mut Map<String, Value>, original: &Value, refused: Map<String, Value>) {
    let mut branches = Branches {
        root: original,
        followed: HashSet::new(),
        properties: BTreeMap::new(),
    };
    let required = branches.visit(original, 0);
    let properties = branches
        .properties
        .into_iter()
        .map(|(name, forms)| match forms[..] {
            [only] => (name.to_owned(), only.clone()),
            _ => (name.to_owned(), json!({"anyOf": forms})),
        });
    root.insert("properties".into(), Value::Object(properties.collect()));
    root.insert("required".into(), json!(required));
    let description = original["description"].as_str().unwrap_or_default();
    let rule = format!(
        "{description} The arguments must also satisfy {}",
        json!(refused)
    );
    root.insert("description".into(), rule.trim_start().into());
}

struct Branches<'a> {
    root: &'a Value,
    followed: HashSet<*const Value>,
    /// Each form that a property has in some branch.
    properties: BTreeMap<&'a str, Vec<&'a Value>>,
}

impl<'a> Branches<'a> {
    /// Collects properties, and returns those that are required whichever branch is taken.
    fn visit(&mut self, schema: &'a Value, depth: usize) -> BTreeSet<&'a str> {
        if depth > DEEPEST {
            return BTreeSet::new();
        }
        let list = |key| schema[key].as_array().into_iter().flatten();
        for (name, form) in schema["properties"].as_object().into_iter().flatten() {
            let forms = self.properties.entry(name).or_default();
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
        let mut required: BTreeSet<_> = list("required").filter_map(Value::as_str).collect();
        let target = referent(schema, self.root).filter(|&it| self.followed.insert(it));
        for part in list("allOf").chain(target) {
            required.extend(self.visit(part, depth + 1));
        }
        for key in ["anyOf", "oneOf"] {
            let each = list(key).map(|branch| self.visit(branch, depth + 1));
            required.extend(each.reduce(|a, b| &a & &b).unwrap_or_default());
        }
        required
    }
}

fn mend(schema: &mut Value, original: &Value, root: &Value) {
    if *schema == true {
        *schema = json!({});
    }
    let dangles = referent(schema, original).is_some() && referent(schema, root).is_none();
    let is_array = admits(schema, "array") == Some(true);
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    // It pointed into a branch that was flattened, or at an argument that has a stand-in.
    if dangles {
        schema.remove("$ref");
    }
    // Older drafts write a tuple and an exclusive bound in ways that 2020-12 forbids.
    if schema.get("items").is_some_and(Value::is_array) {
        let (tuple, rest) = (schema.remove("items"), schema.remove("additionalItems"));
        schema.extend(tuple.map(|tuple| ("prefixItems".into(), tuple)));
        schema.extend(rest.map(|rest| ("items".into(), rest)));
    }
    schema.retain(|key, value| !(key.starts_with("exclusiveM") && value.is_boolean()));
    // OpenAI refuses an array without it.
    if is_array {
        schema.entry("items").or_insert_with(|| json!({}));
    }
}

/// Gemini's subset of OpenAPI 3.0, as JSON Schema.
pub(super) fn from_openapi(schema: &Value) -> Value {
    each_subschema(schema, |schema| {
        let Some(schema) = schema.as_object_mut() else {
            return;
        };
        let nullable = schema.remove("nullable") == Some(true.into());
        for (key, value) in schema {
            let is_bound = key.starts_with("min") || key.starts_with("max");
            match (key.as_str(), &mut *value) {
                ("type", Value::String(kind)) if nullable => {
                    *value = json!([kind.to_lowercase(), "null"]);
                }
                ("type", Value::String(kind)) => kind.make_ascii_lowercase(),
                ("enum", Value::Array(choices)) if nullable => choices.push(Value::Null),
                // Protocol buffers write 64-bit integers as strings.
                (_, Value::String(count)) if is_bound => {
                    if let Ok(count) = count.parse::<u64>() {
                        *value = count.into();
                    }
                }
                _ => {}
            }
        }
    })
}

fn each_subschema(schema: &Value, mut change: impl FnMut(&mut Value)) -> Value {
    let Ok(mut changed) = Schema::try_from(schema.clone()) else {
        return schema.clone();
    };
    let step = |schema: &mut Schema| {
        let mut value = std::mem::take(schema).to_value();
        change(&mut value);
        *schema = Schema::try_from(value).unwrap_or_default();
    };
    RecursiveTransform(step).transform(&mut changed);
    changed.to_value()
}

/// Whether `type` allows this kind of value, if there is a `type`.
fn admits(schema: &Value, kind: &str) -> Option<bool> {
    Some(match schema.get("type")? {
        Value::Array(kinds) => kinds.iter().any(|other| other == kind),
        other => other == kind,
    })
}
