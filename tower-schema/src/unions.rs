//! Rewrites a schema so that its faults are cheap to find and plain to read.
//!
//! For a failed `anyOf` or `oneOf`, the validator collects every error of every branch: without
//! bound for a large value, and exponentially for a recursive schema. The rewritten schema picks
//! the branch that the value was meant for, by its type or tag, and reports only that one. It is
//! used for wording alone; the original decides what is valid.

use serde_json::{Map, Value, json};

use crate::referent;

/// Carries a union's alternatives, in words, to the error that stands for it.
pub(crate) const FORMS: &str = "x-forms";

const SCHEMAS: &[&str] = &[
    "additionalItems",
    "additionalProperties",
    "allOf",
    "else",
    "items",
    "prefixItems",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const NAMED_SCHEMAS: &[&str] = &[
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

pub(crate) fn rewritten(root: &Value) -> Value {
    let mut copy = root.clone();
    rewrite(&mut copy, root);
    copy
}

fn rewrite(schema: &mut Value, root: &Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(|each| rewrite(each, root)),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    for (keyword, value) in keywords.iter_mut() {
        if SCHEMAS.contains(&keyword.as_str()) {
            rewrite(value, root);
        } else if NAMED_SCHEMAS.contains(&keyword.as_str()) {
            let schemas = value.as_object_mut().into_iter().flat_map(Map::values_mut);
            schemas.for_each(|each| rewrite(each, root));
        }
    }
    for keyword in ["anyOf", "oneOf"] {
        if let Some(Value::Array(branches)) = keywords.remove(keyword)
            && let Value::Array(all) = keywords.entry("allOf").or_insert(json!([]))
        {
            all.extend(dispatch(keyword, &branches, root));
        }
    }
}

fn dispatch(keyword: &str, branches: &[Value], root: &Value) -> Vec<Value> {
    let resolved: Vec<_> = (branches.iter())
        .map(|branch| referent(branch, root).unwrap_or(branch))
        .collect();
    // An optional value that is not null was meant for the other branch, whatever its shape.
    let is_null = |index: usize| resolved[index]["type"] == "null";
    if branches.len() == 2
        && let Some(other) = (0..2).find(|&index| is_null(1 - index))
    {
        let mut other = branches[other].clone();
        rewrite(&mut other, root);
        return vec![json!({ "if": { "type": "null" }, "else": other })];
    }
    let discriminator = Discriminator::shared_by(&resolved);
    let mut forms: Vec<_> = resolved
        .iter()
        .map(|branch| form(branch, discriminator))
        .collect();
    forms.dedup();
    let refusal = json!({ "not": { FORMS: forms.join(", ") } });
    let require =
        |keyword: &str, any: Vec<&Value>| json!({ "if": { keyword: any }, "else": refusal });

    let guards: Option<Vec<_>> = resolved
        .iter()
        .map(|branch| guard(branch, discriminator))
        .collect();
    let Some(guards) = guards else {
        return vec![require(keyword, branches.iter().collect())];
    };
    let mut groups: Vec<(&Value, Vec<&Value>)> = Vec::new();
    for (guard, branch) in guards.iter().zip(branches) {
        match groups.iter_mut().find(|(other, _)| *other == guard) {
            Some((_, group)) => group.push(branch),
            None => groups.push((guard, vec![branch])),
        }
    }
    let mut rules = vec![require("anyOf", groups.iter().map(|g| g.0).collect())];
    for (guard, group) in groups {
        let then = if let [only] = group[..] {
            let mut only = only.clone();
            rewrite(&mut only, root);
            only
        } else {
            require(keyword, group)
        };
        rules.push(json!({ "if": guard, "then": then }));
    }
    rules
}

/// What tells a union's object branches apart.
#[derive(Clone, Copy)]
enum Discriminator<'a> {
    /// This member has a constant value in each.
    Tag(&'a str),
    /// Each has a single member.
    OnlyKey,
    None,
}

impl<'a> Discriminator<'a> {
    fn shared_by(branches: &[&'a Value]) -> Self {
        let objects: Vec<_> = (branches.iter().copied())
            .filter(|branch| branch["type"] == "object")
            .collect();
        let [first, _, ..] = objects[..] else {
            return Self::None;
        };
        let is_tag = |key: &&str| objects.iter().all(|branch| tag(branch, key).is_some());
        match required(first).find(is_tag) {
            Some(key) => Self::Tag(key),
            None if objects.iter().all(|branch| only_key(branch).is_some()) => Self::OnlyKey,
            None => Self::None,
        }
    }
}

fn required(branch: &Value) -> impl Iterator<Item = &str> {
    let names = branch["required"].as_array().into_iter().flatten();
    names.filter_map(Value::as_str)
}

fn tag<'a>(branch: &'a Value, key: &str) -> Option<&'a Value> {
    let is_required = required(branch).any(|name| name == key);
    branch["properties"][key]
        .get("const")
        .filter(|_| is_required)
}

fn only_key(branch: &Value) -> Option<&str> {
    let is_closed = branch["additionalProperties"] == false
        && branch.get("patternProperties").is_none()
        && branch["properties"].as_object()?.len() == 1;
    required(branch).next().filter(|_| is_closed)
}

/// A test that every value of the branch passes. No value passes two different guards.
fn guard(branch: &Value, discriminator: Discriminator<'_>) -> Option<Value> {
    Some(match (branch["type"].as_str()?, discriminator) {
        ("object", Discriminator::Tag(key)) => json!({
            "type": "object",
            "required": [key],
            "properties": { key: { "const": tag(branch, key)? } },
        }),
        ("object", Discriminator::OnlyKey) => {
            json!({ "type": "object", "required": [only_key(branch)?], "maxProperties": 1 })
        }
        ("integer", _) => json!({ "type": "number" }),
        (name, _) => json!({ "type": name }),
    })
}

fn form(branch: &Value, discriminator: Discriminator<'_>) -> String {
    if let Some(values) = branch.get("const").or(branch.get("enum")) {
        return values.to_string();
    }
    let listed = |keyword| branch.get(keyword).map(Value::to_string);
    match (branch["type"].as_str(), discriminator) {
        (Some("object"), Discriminator::Tag(key)) => {
            format!("{{{key:?}: {}, …}}", branch["properties"][key]["const"])
        }
        (Some("object") | None, _) if let Some(names) = listed("required") => {
            format!("object with {names}")
        }
        (Some(name), _) => match listed("format").or(listed("pattern")) {
            Some(shape) => format!("{name} like {shape}"),
            None => name.into(),
        },
        (None, _) => listed("type").unwrap_or("another form in the schema".into()),
    }
}
