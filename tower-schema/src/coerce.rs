//! Turns strings into the values that they spell, where the schema has no use for a string, and
//! drops the nulls that it has no use for.

use serde_json::{Number, Value};
use tower_classify::json::is_exact;

use crate::{Limits, parse, referent};

/// How many references and unions are followed for one value.
const MAX_HOPS: usize = 8;

pub(crate) struct Coercer<'a> {
    pub(crate) root: &'a Value,
    pub(crate) limits: &'a Limits,
}

impl<'a> Coercer<'a> {
    /// Tells whether anything changed. One of `schemas` should apply to `value`.
    pub(crate) fn coerce(&self, value: &mut Value, schemas: &[&'a Value]) -> bool {
        let mut changed = false;
        match value {
            Value::String(text) => {
                let admitted = |name| schemas.iter().any(|s| self.admits(s, name, MAX_HOPS));
                if !schemas.is_empty()
                    && !admitted("string")
                    && let Some(spelled) = self.spelled(text)
                    && admitted(type_name(&spelled))
                {
                    *value = spelled;
                    changed = true;
                }
            }
            Value::Array(items) => {
                let parts = self.parts(schemas);
                let mut children = Vec::new();
                for (index, item) in items.iter_mut().enumerate() {
                    children.clear();
                    children.extend(parts.iter().filter_map(|part| item_schema(part, index)));
                    changed |= self.coerce(item, &children);
                }
            }
            Value::Object(members) => {
                let parts = self.parts(schemas);
                let mut children = Vec::new();
                members.retain(|key, member| {
                    children.clear();
                    children.extend(parts.iter().filter_map(|part| member_schema(part, key)));
                    // A model that must fill in every field says null for one that it leaves out.
                    let is_absent = member.is_null()
                        && parts
                            .iter()
                            .any(|part| part["properties"].get(key).is_some())
                        && !children.iter().any(|it| self.admits(it, "null", MAX_HOPS));
                    changed |= is_absent || self.coerce(member, &children);
                    !is_absent
                });
            }
            _ => {}
        }
        changed
    }

    /// The value that `text` spells, if nothing is lost on the way.
    fn spelled(&self, text: &str) -> Option<Value> {
        match text.as_bytes().first()? {
            b'[' | b'{' => parse::exactly(text, self.limits).ok(),
            b't' | b'f' => text.parse().ok().map(Value::Bool),
            _ => {
                let number: Number = text.parse().ok()?;
                let keeps_its_type = !number.is_f64() || text.contains(['.', 'e', 'E']);
                (keeps_its_type && is_exact(text)).then_some(Value::Number(number))
            }
        }
    }

    fn admits(&self, schema: &Value, name: &str, hops: usize) -> bool {
        let Some(hops) = hops.checked_sub(1) else {
            return true;
        };
        let covers =
            |declared: &Value| declared == name || name == "integer" && declared == "number";
        let has_type = |value| type_name(value) == name;
        let admits = |part| self.admits(part, name, hops);
        let list = |keyword| schema.get(keyword).and_then(Value::as_array);
        *schema != false
            && schema.get("type").is_none_or(|declared| {
                covers(declared) || list("type").is_some_and(|names| names.iter().any(covers))
            })
            && schema.get("const").is_none_or(has_type)
            && list("enum").is_none_or(|values| values.iter().any(has_type))
            && referent(schema, self.root).is_none_or(admits)
            && list("allOf").is_none_or(|parts| parts.iter().all(admits))
            && list("anyOf").is_none_or(|parts| parts.iter().any(admits))
            && list("oneOf").is_none_or(|parts| parts.iter().any(admits))
    }

    /// The schemas and all that they are composed of, each once.
    fn parts(&self, schemas: &[&'a Value]) -> Vec<&'a Value> {
        let (mut parts, mut pending) = (Vec::<&Value>::new(), schemas.to_vec());
        while let Some(schema) = pending.pop() {
            if parts.iter().any(|part| std::ptr::eq(*part, schema)) {
                continue;
            }
            parts.push(schema);
            pending.extend(referent(schema, self.root));
            for keyword in ["allOf", "anyOf", "oneOf"] {
                pending.extend(schema[keyword].as_array().into_iter().flatten());
            }
        }
        parts
    }
}

fn item_schema(schema: &Value, index: usize) -> Option<&Value> {
    match schema.get("items") {
        Some(Value::Array(positions)) => positions.get(index),
        rest => schema["prefixItems"].get(index).or(rest),
    }
}

fn member_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| {
        // A key that may match a pattern is left as it is.
        let has_patterns = schema.get("patternProperties").is_some();
        schema.get("additionalProperties").filter(|_| !has_patterns)
    })
}

/// The narrowest of JSON Schema's types that a value has, as it is written.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
