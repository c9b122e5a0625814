//! Schemas that someone else wrote.

use serde_json::{Value, json};
use tower_schema::Schema;

const DRAFT_7: &str = "https://json-schema.org/draft-07/schema";

#[track_caller]
fn judges(schema: Value, good: Value, bad: Value) -> Vec<String> {
    let compiled = Schema::foreign(schema.clone());
    assert_eq!(*compiled.as_json(), schema);
    for (values, is_good) in [(good, true), (bad, false)] {
        for value in values.as_array().unwrap() {
            assert_eq!(
                compiled.check(value).is_ok(),
                is_good,
                "{value} against {schema}"
            );
        }
    }
    compiled.ignored().to_vec()
}

#[test]
fn a_format_is_an_annotation_unless_it_is_asked_for() {
    for (format, value) in [
        ("date-time", "2026-03-04T05:06:07.123456"),
        ("uri", "https://example.com/Köln"),
    ] {
        let schema = json!({ "type": "string", "format": format });
        assert!(judges(schema.clone(), json!([value]), json!([7])).is_empty());
        assert!(
            Schema::foreign_with_formats(schema.clone())
                .check(&value.into())
                .is_err()
        );
        assert!(Schema::new(schema).unwrap().check(&value.into()).is_err());
    }
}

#[test]
fn older_drafts_and_openapi_are_understood_whatever_the_schema_calls_itself() {
    let tuple = json!({ "items": [{ "type": "string" }], "additionalItems": false });
    let cases = json!([
        [{ "minimum": 0, "exclusiveMinimum": true }, [0.5], [0]],
        [{ "$schema": DRAFT_7, "maximum": 1, "exclusiveMaximum": false }, [1], [2]],
        [tuple, [["a"]], [[1], ["a", "b"]]],
        [{ "type": "string", "enum": ["a"], "nullable": true }, ["a", null], ["b"]],
        [{ "$ref": "#/components/a%20b", "nullable": true, "components": { "a b": { "type": "integer" } } }, [1, null], ["1"]],
        [{ "$schema": DRAFT_7, "dependencies": { "a": ["b"], "c": { "required": ["d"] } } }, [{ "a": 1, "b": 1 }], [{ "a": 1 }, { "c": 1 }]],
        [{ "$schema": DRAFT_7, "$ref": "#a", "maximum": 1, "definitions": { "a": { "$id": "#a", "minimum": 0 } } }, [5], [-1]],
        [{ "properties": { "a": tuple, "b": { "$ref": "#/properties/a/items/0" } } }, [{ "b": "x" }], [{ "b": 1 }]],
        [{ "$ref": "a.json", "$defs": { "a": { "$id": "a.json", "$ref": "#/$defs/b", "$defs": { "b": { "const": null } } } } }, [null], [1]],
        [{ "type": "array", "items": { "$ref": "#" }, "description": null, "minItems": null }, [[[[]]]], [[[1]]]],
        [{ "required": ["a", "a"], "$schema": "https://example.com/own" }, [{ "a": 1 }], [{}]],
        [{ "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] }, [{ "a": 1 }], [{ "a": 1, "b": 1 }]],
        [{ "pattern": "^\\w+$" }, ["Jo", "Jörg"], ["J o"]],
    ]);
    for case in cases.as_array().unwrap() {
        let ignored = judges(case[0].clone(), case[1].clone(), case[2].clone());
        assert!(ignored.is_empty(), "{ignored:?} of {}", case[0]);
    }
}

#[test]
fn what_cannot_be_understood_costs_one_keyword_and_is_named() {
    for (keyword, value) in [
        ("pattern", json!(r"^[\w-.]+$")),
        ("type", json!("text")),
        ("required", json!(true)),
        ("minLength", json!("3")),
        ("enum", json!([])),
        ("properties", json!([])),
        ("$ref", json!("#/$defs/missing")),
        ("$ref", json!("other.json")),
    ] {
        let schema =
            json!({ "properties": { "a": { keyword: value, "maxLength": 3 } }, "required": ["a"] });
        let ignored = judges(
            schema,
            json!([{ "a": "a.b" }]),
            json!([{ "a": "long" }, {}]),
        );
        assert_eq!(ignored, [format!("#/properties/a/{keyword}")]);
    }
}

#[test]
fn leaving_a_keyword_out_never_refuses_more() {
    let (odd, date) = (json!({ "pattern": "(" }), json!({ "format": "date" }));
    let cases = json!([
        [{ "not": odd }, "a"],
        [{ "not": { "$ref": "#/$defs/a" }, "$defs": { "a": date } }, "a"],
        [{ "if": odd, "then": false }, "a"],
        [{ "oneOf": [date, { "format": "email" }], "anyOf": [true] }, "2030-01-31"],
        [{ "contains": date, "maxContains": 1 }, ["2030-01-31", "a"]],
        [{ "patternProperties": { "(": true }, "additionalProperties": false }, { "a": 1 }],
        [{ "properties": { "a": "string" }, "additionalProperties": false }, { "a": 1 }],
        [{ "$ref": "other.json", "unevaluatedProperties": false }, { "a": 1 }],
    ]);
    for case in cases.as_array().unwrap() {
        judges(case[0].clone(), json!([case[1]]), json!([]));
    }
}

#[test]
fn a_fault_is_worded_as_for_any_schema() {
    let schema = json!({ "properties": { "n": { "minimum": 0, "exclusiveMinimum": true, "nullable": true } } });
    let refusal = Schema::foreign(schema)
        .check(&json!({ "n": 0 }))
        .unwrap_err();
    assert_eq!(refusal.to_string(), "`n` must be more than 0; got 0.");
}

fn any_schema(rng: &mut fastrand::Rng, depth: u8) -> Value {
    const KEYWORDS: &str = "type enum const minimum exclusiveMinimum multipleOf maxLength pattern \
        format required $ref items prefixItems additionalItems allOf anyOf oneOf not if then else \
        contains maxContains properties patternProperties additionalProperties dependencies \
        dependentRequired unevaluatedProperties propertyNames uniqueItems nullable";
    let keywords: Vec<_> = KEYWORDS.split_whitespace().collect();
    let keyword = |_| {
        let value = match rng.u8(..if depth == 0 { 1 } else { 5 }) {
            0 | 1 => any_value(rng),
            2 => any_schema(rng, depth - 1),
            3 => json!([any_schema(rng, depth - 1), any_schema(rng, depth - 1)]),
            _ => json!({ "a": any_schema(rng, depth - 1) }),
        };
        (*rng.choice(&keywords).unwrap(), value)
    };
    (0..2).map(keyword).collect()
}

fn any_value(rng: &mut fastrand::Rng) -> Value {
    let values = json!([
        null, true, false, 0, 1, 1.5, -1, "a", "(", "date", "string", "object", "#/properties/a",
        [], ["a"], ["a", 1], {}, { "a": 1 }, { "a": ["b"] }, { "b": "a" },
    ]);
    rng.choice(values.as_array().unwrap()).unwrap().clone()
}

#[test]
fn any_schema_is_translated_and_takes_all_that_its_source_takes() {
    let (mut rng, mut valid, mut refused) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..3000 {
        let source = any_schema(&mut rng, 2);
        let foreign = Schema::foreign(source.clone());
        assert!(!foreign.ignored().contains(&"#".into()), "{source}");
        // Draft 2020-12 no longer has `dependencies`, though this validator reads it.
        let Ok(strict) = Schema::new(source.clone()) else {
            continue;
        };
        for _ in 0..10 {
            let value = any_value(&mut rng);
            let (is_valid, passes) = (strict.check(&value).is_ok(), foreign.check(&value).is_ok());
            let is_comparable = !source.to_string().contains("dependencies");
            assert!(
                passes || !is_valid || !is_comparable,
                "{value} against {source}"
            );
            valid += usize::from(is_valid);
            refused += usize::from(!passes);
        }
    }
    assert!(valid > 500 && refused > 50, "{valid} and {refused}");
}
