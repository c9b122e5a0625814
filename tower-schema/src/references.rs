//! Follows a `$ref` within its own document.

use std::fmt::Display;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The part of `root` that the `$ref` of `schema` names, by a pointer, an anchor or an `$id`.
pub fn referent<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    let place = Place::root(root).follow(schema["$ref"].as_str()?, root)?;
    Some(place.value)
}

/// A part of a schema, and where it is.
#[derive(Clone)]
pub(crate) struct Place<'a> {
    pub(crate) value: &'a Value,
    pub(crate) pointer: String,
    /// What `#` means here: the nearest schema with an `$id`, or the root.
    resource: &'a Value,
}

impl<'a> Place<'a> {
    pub(crate) fn root(value: &'a Value) -> Self {
        Self {
            value,
            pointer: "#".into(),
            resource: value,
        }
    }

    pub(crate) fn member(&self, name: impl Display, value: &'a Value) -> Self {
        Self::within(self.resource, value, format!("{}/{name}", self.pointer))
    }

    fn within(resource: &'a Value, value: &'a Value, pointer: String) -> Self {
        let has_id = value["$id"].as_str().is_some_and(|id| !id.starts_with('#'));
        let resource = if has_id { value } else { resource };
        Self {
            value,
            pointer,
            resource,
        }
    }

    /// `None` if the reference leads nowhere, or to another document.
    pub(crate) fn follow(&self, reference: &str, root: &'a Value) -> Option<Self> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let resource = match address {
            "" => self.resource,
            _ => find(root, &|it| it["$id"] == address)?,
        };
        let name = percent_decode_str(fragment).decode_utf8().ok()?;
        let as_id = format!("#{name}");
        let is_anchor =
            |it: &Value| it["$anchor"] == *name || it["$id"] == as_id || it["id"] == as_id;
        let value = resource
            .pointer(&name)
            .or_else(|| find(resource, &is_anchor))?;
        Some(Self::within(resource, value, reference.to_owned()))
    }
}

fn find<'a>(value: &'a Value, is_wanted: &impl Fn(&Value) -> bool) -> Option<&'a Value> {
    match value {
        Value::Object(_) if is_wanted(value) => Some(value),
        Value::Object(members) => members.values().find_map(|it| find(it, is_wanted)),
        Value::Array(items) => items.iter().find_map(|it| find(it, is_wanted)),
        _ => None,
    }
}
