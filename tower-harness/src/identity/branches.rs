//! Follows a schema's references and combinators. Stored keys depend on what is found.

use std::{
    collections::{HashSet, VecDeque},
    ptr,
};

use serde_json::Value;

/// `schemas`, and all that they bring in by `$ref` or a combinator, outermost first.
pub(crate) fn branches<'a>(
    root: &'a Value,
    schemas: impl IntoIterator<Item = &'a Value>,
) -> Vec<&'a Value> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    let mut unvisited: VecDeque<_> = schemas.into_iter().collect();
    while let Some(schema) = unvisited.pop_front() {
        if !seen.insert(ptr::from_ref(schema)) {
            continue;
        }
        all.push(schema);
        let pointer = schema["$ref"]
            .as_str()
            .and_then(|uri| uri.strip_prefix('#'));
        unvisited.extend(pointer.and_then(|fragment| resolve(root, fragment)));
        for keyword in ["allOf", "anyOf", "oneOf"] {
            unvisited.extend(schema[keyword].as_array().into_iter().flatten());
        }
        unvisited.extend(
            ["then", "else"]
                .iter()
                .filter_map(|keyword| schema.get(keyword)),
        );
    }
    all
}

/// The part of `root` that a reference's fragment names, by a pointer or an anchor.
fn resolve<'a>(root: &'a Value, fragment: &str) -> Option<&'a Value> {
    let name = percent_encoding::percent_decode_str(fragment)
        .decode_utf8()
        .ok()?;
    root.pointer(&name).or_else(|| anchored(root, &name))
}

fn anchored<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    match schema {
        Value::Object(_) if schema["$anchor"] == name => Some(schema),
        Value::Object(members) => members.values().find_map(|it| anchored(it, name)),
        Value::Array(items) => items.iter().find_map(|it| anchored(it, name)),
        _ => None,
    }
}
