//! Follows a schema's references and combinators. Stored keys depend on what is found.

use std::{
    collections::{HashSet, VecDeque},
    ptr,
};

use serde_json::Value;
use tower_schema::referent;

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
        unvisited.extend(referent(schema, root));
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
