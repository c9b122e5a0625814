//! Checks a reviewer's edit in a process that may not have the tool. The request carries the schema.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_approval::EditFault;
use tower_schema::{Limits, Schema};

use super::Spec;
use crate::{policy::Identity, rules::unknown_arguments};

/// An annotation in the stored schema.
const KEYWORD: &str = "x-tower-harness";

/// What the harness asks of arguments, besides their schema.
#[derive(Default, Serialize, Deserialize)]
struct Extras {
    is_foreign: bool,
    check_formats: bool,
    identity: Vec<String>,
}

impl Spec {
    /// The schema that goes with each of the tool's requests, as JSON text.
    pub(crate) fn schema_for_edits(&self) -> Arc<str> {
        let mut schema = self.definition.parameters.clone();
        let extras = Extras {
            is_foreign: self.definition.is_foreign,
            check_formats: self.policy.check_formats,
            identity: match &self.policy.identity {
                Some(Identity::Fields(fields)) => fields.clone(),
                _ => Vec::new(),
            },
        };
        if let (Value::Object(keywords), Ok(extras)) = (&mut schema, serde_json::to_value(extras)) {
            keywords.insert(KEYWORD.into(), extras);
        }
        schema.to_string().into()
    }
}

/// What is wrong with `arguments` in place of those `asked`, by a
/// schema from [`Spec::schema_for_edits`].
pub(crate) fn faults(
    mut schema: Value,
    limits: Limits,
    asked: &Value,
    arguments: &Value,
) -> Vec<EditFault> {
    let Some(given) = arguments.as_object() else {
        return vec![EditFault::new(None, "The arguments must be a JSON object.")];
    };
    let extras = schema.as_object_mut().and_then(|it| it.remove(KEYWORD));
    let extras: Extras = (extras.and_then(|it| Extras::deserialize(it).ok())).unwrap_or_default();
    // Most schemas allow any name, and a refund of `cent: 40` may be taken for a refund in full.
    let mut added = unknown_arguments(&schema, arguments);
    added.retain(|&name| asked.get(name).is_none());
    let schema = match (extras.is_foreign, extras.check_formats) {
        (true, true) => Schema::foreign_with_formats(schema),
        (true, false) => Schema::foreign(schema),
        (false, _) => Schema::new(schema.clone()).unwrap_or_else(|_| Schema::foreign(schema)),
    };
    if let Err(invalid) = schema.limits(limits).check(arguments) {
        let named = |fault: &tower_schema::Fault| {
            let field = given.keys().find(|name| starts_at(&fault.path, name));
            EditFault::new(field.map(String::as_str), fault)
        };
        return invalid.faults().iter().map(named).collect();
    }
    let absent = extras.identity.iter().filter(|&it| arguments[it].is_null());
    let fault = |field: &String| {
        let why = format!("`{field}` says which action this is, so it must be given and not null.");
        EditFault::new(Some(field), why)
    };
    let unknown = |field: &str| {
        let why = format!("The tool has no argument {field:?}, so check its spelling.");
        EditFault::new(Some(field), why)
    };
    absent
        .map(fault)
        .chain(added.into_iter().map(unknown))
        .collect()
}

/// Whether a path such as `legs[0].to` or `["first name"]` is in the argument `name`.
fn starts_at(path: &str, name: &str) -> bool {
    let rest = (path.strip_prefix(name)).or_else(|| path.strip_prefix(&format!("[{name:?}]")));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
