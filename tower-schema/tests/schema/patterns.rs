//! Patterns that backtrack. Without the budget, each refusal here takes minutes.

use serde_json::{Map, Value, json};
use tower_schema::Schema;

/// It tries every way to split a run of letters before it gives up.
const SPLITS: &str = r"^(a|aa)*\1b$";

fn hard(letters: usize, number: usize) -> String {
    format!("{}!{number}", "a".repeat(letters))
}

#[test]
fn a_long_list_of_hard_strings_is_refused_wherever_the_pattern_is() {
    let pattern = json!({ "pattern": SPLITS });
    // Each of the shorter strings is decided, and each of the longer ones is not.
    for letters in [18, 60] {
        let list: Value = (0..10_000).map(|number| hard(letters, number)).collect();
        let keys: Map<_, _> = (0..10_000)
            .map(|it| (hard(letters, it), 0.into()))
            .collect();
        let keys = Value::from(keys);
        for (schema, value) in [
            (json!({ "items": { "not": pattern } }), &list),
            (json!({ "contains": pattern }), &list),
            (json!({ "propertyNames": { "not": pattern } }), &keys),
            (json!({ "patternProperties": { SPLITS: false } }), &keys),
        ] {
            for schema in [
                Schema::new(schema.clone()).unwrap(),
                Schema::foreign(schema),
            ] {
                for refusal in [schema.check(value).err(), schema.coerce(value).err()] {
                    let refusal = refusal.unwrap();
                    assert!(refusal.is_too_large(), "{schema:?}: {refusal}");
                    assert!(refusal.to_string().contains("pattern"));
                }
            }
        }
    }
}

#[test]
fn a_long_string_gets_fewer_steps_since_each_may_read_all_of_it() {
    let schema = Schema::new(json!({ "pattern": "(?<=a)c" })).unwrap();
    let text = |length| Value::from("b".repeat(length) + "ac");
    schema.check(&text(2000)).unwrap();
    assert!(schema.check(&text(100_000)).unwrap_err().is_too_large());
}

#[test]
fn ordinary_values_get_their_ordinary_verdicts_after_a_refusal() {
    let properties = json!({ "twice": { "pattern": SPLITS }, "code": { "pattern": "^[A-Z]+$" } });
    let schema = json!({ "properties": properties, "patternProperties": { "(?<=x)y": false } });
    let schema = Schema::new(schema).unwrap();
    assert!(
        schema
            .check(&json!({ "twice": hard(60, 0) }))
            .unwrap_err()
            .is_too_large()
    );

    schema
        .check(&json!({ "twice": "aab", "code": "AB", "y": 1 }))
        .unwrap();
    schema.check(&json!({ "twice": 7 })).unwrap();
    for (value, fault) in [
        (
            json!({ "twice": "ab" }),
            "`twice` must match the pattern ^(a|aa)",
        ),
        (
            json!({ "code": "ab" }),
            "`code` must match the pattern ^[A-Z]+$",
        ),
        (json!({ "xy": 1 }), "`xy` is not allowed"),
    ] {
        let refusal = schema.check(&value).unwrap_err();
        assert!(refusal.to_string().starts_with(fault), "{refusal}");
    }
}

#[test]
fn a_long_text_passes_a_pattern_that_only_looks_ahead_from_its_start() {
    let schema = Schema::new(json!({ "pattern": r"^(?!\s*$).+" })).unwrap();
    schema.check(&"word ".repeat(200_000).into()).unwrap();
}
