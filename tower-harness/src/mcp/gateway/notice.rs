//! Puts a result's labels in its structured content, which is all that many clients show a model.
//!
//! Those clients also check that content against the tool's `outputSchema`, so the schema is listed
//! with room for the labels.

use std::{collections::HashSet, mem};

use rmcp::model::{CallToolResult, JsonObject};
use serde_json::{Value, json};

use crate::{
    Effect,
    policy::{Risk, ToolPolicy},
};

/// In capitals it sorts first, and so survives a client that cuts a long result short.
const KEY: &str = "HARNESS_NOTICE";

/// Keywords that may refuse an object for one more property, whatever `properties` says.
const UNYIELDING: [&str; 7] = [
    "const",
    "enum",
    "maxProperties",
    "patternProperties",
    "propertyNames",
    "$dynamicRef",
    "$recursiveRef",
];

/// Whether a result of the tool can have a label. One that the policy does not list needs review.
pub(super) fn is_possible(policy: Option<&ToolPolicy>) -> bool {
    policy.is_none_or(|tool| {
        tool.effect != Effect::Read
            || tool.highest_risk() != Risk::Auto
            || tool.stale_for.is_some()
            || !tool.fallback.is_empty()
    })
}

/// Adds `notice` to the structured content, if there is any.
pub(super) fn add(result: &mut CallToolResult, notice: &str) {
    match &mut result.structured_content {
        None | Some(Value::Null) => {}
        Some(Value::Object(fields)) => {
            // The server may itself be a gateway.
            let notice = match fields.get(KEY).and_then(Value::as_str) {
                Some(earlier) => format!("{notice}\n{earlier}"),
                None => notice.to_owned(),
            };
            fields.insert(KEY.to_owned(), notice.into());
        }
        Some(other) => *other = json!({ KEY: notice, "result": other.take() }),
    }
}

/// `schema`, such that what it accepted is also accepted with a notice. `None` if that cannot be said
/// by declaring a property, as of an array: the tool is then listed without a schema.
pub(super) fn make_room(schema: &JsonObject) -> Option<JsonObject> {
    schema.get("type").filter(|&it| it == "object")?;
    let mut root = Value::Object(schema.clone());
    let (mut left, mut seen) = (vec![String::new()], HashSet::new());
    while let Some(pointer) = left.pop() {
        if !seen.insert(pointer.clone()) {
            continue;
        }
        let Value::Object(part) = root.pointer_mut(&pointer)? else {
            continue;
        };
        let has_own_base = !pointer.is_empty() && part.contains_key("$id");
        if has_own_base || UNYIELDING.iter().any(|&it| part.contains_key(it)) {
            return None;
        }
        if part.contains_key("$ref") {
            left.push(target(part)?.to_owned());
        }
        left.extend(in_place(part).map(|path| format!("{pointer}/{path}")));
        let is_closed = ["additionalProperties", "unevaluatedProperties"]
            .iter()
            .any(|&it| part.contains_key(it));
        if pointer.is_empty() || is_closed {
            let properties = part.entry("properties").or_insert_with(|| json!({}));
            let properties = properties.as_object_mut()?;
            properties.insert(KEY.to_owned(), json!({ "type": "string" }));
        }
    }
    root.as_object_mut().map(mem::take)
}

/// The JSON pointer of a `$ref` within the same document.
fn target(schema: &JsonObject) -> Option<&str> {
    schema.get("$ref")?.as_str()?.strip_prefix('#')
}

/// The paths to the subschemas that apply to the same value as `schema`.
fn in_place(schema: &JsonObject) -> impl Iterator<Item = String> {
    schema
        .iter()
        .flat_map(|(key, value)| match (&**key, value) {
            ("if" | "then" | "else" | "not", _) => vec![key.clone()],
            ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => {
                (0..list.len()).map(|at| format!("{key}/{at}")).collect()
            }
            ("dependentSchemas" | "dependencies", Value::Object(map)) => map
                .keys()
                .map(|name| format!("{key}/{}", name.replace('~', "~0").replace('/', "~1")))
                .collect(),
            _ => Vec::new(),
        })
}
