//! Keeps one tool's schemas from costing a client all the others.
//!
//! The official clients refuse a whole list of tools for one that is not in the protocol's shape.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};
use tower_schema::Schema;

/// Puts the top level of the input schema in that shape, and says whether the tool takes an object.
///
/// What changes here says nothing about which calls are one action, so no key changes with it.
pub(super) fn conform_input(tool: &mut Tool) -> bool {
    let schema = Arc::make_mut(&mut tool.input_schema);
    let takes_object = match schema.get("type") {
        Some(Value::String(kind)) => kind == "object",
        Some(Value::Array(kinds)) => kinds.contains(&"object".into()),
        _ => true,
    };
    schema.insert("type".into(), "object".into());
    conform(schema);
    takes_object
}

fn conform(schema: &mut JsonObject) {
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        ("properties", Value::Object(properties)) => {
            for property in properties.values_mut().filter(|it| !it.is_object()) {
                *property = if *property == false {
                    json!({ "not": {} })
                } else {
                    json!({})
                };
            }
            true
        }
        ("required", Value::Array(names)) => {
            names.retain(Value::is_string);
            true
        }
        ("$schema", Value::String(_)) => true,
        ("properties" | "required" | "$schema", _) => false,
        _ => true,
    });
}

/// The output schema for a client, unless it is one that the client may fail to compile.
pub(super) fn output_for_clients(tool: &Tool) -> Option<Arc<JsonObject>> {
    let mut schema = tool.output_schema.as_deref()?.clone();
    conform(&mut schema);
    let is_valid = Schema::new(schema.clone().into()).is_ok();
    if !is_valid {
        tracing::debug!(
            tool = &*tool.name,
            "its outputSchema is not valid, so clients get none"
        );
    }
    is_valid.then(|| schema.into())
}
