//! The keywords that constrain a value, and what each must hold.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Draft {
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
}

impl Draft {
    /// Any spelling of a draft's address will do.
    pub(super) fn of(root: &Value) -> Self {
        let named = root["$schema"].as_str().unwrap_or_default();
        let drafts = [
            ("draft-03", Self::Four),
            ("draft-04", Self::Four),
            ("draft-06", Self::Six),
            ("draft-07", Self::Seven),
            ("2019-09", Self::Of2019),
        ];
        let found = drafts.into_iter().find(|(name, _)| named.contains(name));
        found.map_or(Self::Of2020, |(_, draft)| draft)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// It holds no schema, and is copied if it passes this test.
    Plain(fn(&Value) -> bool),
    Names,
    Format,
    Reference,
    Schema,
    Schemas,
    /// One schema, or the list that older drafts have for a tuple.
    Items,
    /// An object whose members are each of one of these kinds.
    Map {
        each: &'static [Kind],
        by_pattern: bool,
    },
}

impl Kind {
    /// `None` for an annotation, and for a word that `draft` does not have.
    pub(super) fn of(keyword: &str, draft: Draft) -> Option<Self> {
        use Draft::{Four, Of2019, Of2020, Seven, Six};
        let map = |each| Self::Map {
            each,
            by_pattern: keyword == "patternProperties",
        };
        let (since, kind) = match keyword {
            "type" => (Four, Self::Plain(is_type)),
            "enum" => (
                Four,
                Self::Plain(|it| it.as_array().is_some_and(|it| !it.is_empty())),
            ),
            "const" => (Six, Self::Plain(|_| true)),
            "minimum" | "maximum" => (Four, Self::Plain(Value::is_number)),
            "exclusiveMinimum" | "exclusiveMaximum" => {
                (Four, Self::Plain(|it| it.is_number() || it.is_boolean()))
            }
            "multipleOf" => (
                Four,
                Self::Plain(|it| it.as_f64().is_some_and(|it| it > 0.0)),
            ),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => (Four, Self::Plain(is_count)),
            "minContains" | "maxContains" => (Of2019, Self::Plain(is_count)),
            "uniqueItems" => (Four, Self::Plain(Value::is_boolean)),
            "pattern" => (Four, Self::Plain(|it| it.as_str().is_some_and(is_pattern))),
            "format" => (Four, Self::Format),
            "required" => (Four, Self::Names),
            "$ref" => (Four, Self::Reference),
            "$dynamicRef" | "$recursiveRef" => (Of2019, Self::Plain(|_| false)),
            "items" => (Four, Self::Items),
            "prefixItems" => (Of2020, Self::Schemas),
            "allOf" | "anyOf" | "oneOf" => (Four, Self::Schemas),
            "not" | "additionalItems" | "additionalProperties" => (Four, Self::Schema),
            "contains" | "propertyNames" => (Six, Self::Schema),
            "if" | "then" | "else" => (Seven, Self::Schema),
            "unevaluatedItems" | "unevaluatedProperties" => (Of2019, Self::Schema),
            "properties" | "patternProperties" => (Four, map(&[Self::Schema])),
            "dependentSchemas" => (Of2019, map(&[Self::Schema])),
            "dependentRequired" => (Of2019, map(&[Self::Names])),
            "dependencies" if draft <= Seven => (Four, map(&[Self::Names, Self::Schema])),
            _ => return None,
        };
        (draft >= since).then_some(kind)
    }
}

fn is_type(value: &Value) -> bool {
    let is_name = |name: &Value| TYPES.iter().any(|known| name == known);
    match value {
        Value::Array(names) => {
            let named = TYPES
                .iter()
                .filter(|&known| names.iter().any(|it| it == known));
            !names.is_empty() && named.count() == names.len()
        }
        name => is_name(name),
    }
}

fn is_count(value: &Value) -> bool {
    value
        .as_f64()
        .is_some_and(|it| it >= 0.0 && it.fract() == 0.0)
}

pub(super) fn is_pattern(pattern: &str) -> bool {
    crate::schema::compile(&json!({ "pattern": pattern })).is_ok()
}

/// Whether a pattern has a class that some engines extend beyond ASCII.
pub(super) fn depends_on_engine(pattern: &Value) -> bool {
    let mut escaped = pattern.as_str().unwrap_or_default().split('\\').skip(1);
    escaped.any(|rest| rest.starts_with(['w', 'W', 'd', 'D', 's', 'S', 'b', 'B']))
}

pub(super) fn distinct_names(names: &[Value]) -> Option<Value> {
    let mut seen = HashSet::new();
    let names: Option<Vec<_>> = names.iter().map(Value::as_str).collect();
    Some(
        names?
            .into_iter()
            .filter(|name| seen.insert(*name))
            .collect(),
    )
}

/// Rewrites what older drafts say in another way. Schemas do so without naming their draft.
pub(super) fn modernize(schema: &mut Map<String, Value>) {
    let put = |schema: &mut Map<String, Value>, keyword: &str, value: Option<Value>| {
        schema.extend(value.map(|value| (keyword.to_owned(), value)));
    };
    for (exclusive, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if schema.get(exclusive).is_some_and(Value::is_boolean)
            && schema.remove(exclusive) == Some(true.into())
        {
            let limit = schema.remove(bound);
            put(schema, exclusive, limit);
        }
    }
    let rest = schema.remove("additionalItems");
    if schema.get("items").is_some_and(Value::is_array) {
        let first = schema.remove("items");
        put(schema, "prefixItems", first);
        put(schema, "items", rest);
    }
    if let Some(Value::Object(dependencies)) = schema.remove("dependencies") {
        for (name, needed) in dependencies {
            let keyword = if needed.is_array() {
                "dependentRequired"
            } else {
                "dependentSchemas"
            };
            schema.entry(keyword).or_insert(json!({}))[name] = needed;
        }
    }
}
