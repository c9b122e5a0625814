use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tower_schema::Schema;

fn faults(schema: Value, value: Value) -> String {
    let schema = Schema::new(schema).unwrap();
    schema.check(&value).unwrap_err().to_string()
}

fn faults_as<T: JsonSchema>(value: Value) -> String {
    faults(Schema::of::<T>().unwrap().as_json().clone(), value)
}

#[expect(dead_code, reason = "only its schema is used")]
#[derive(JsonSchema, Serialize)]
#[serde(tag = "op")]
enum Expression {
    Add { terms: Vec<Expression> },
    Multiply { terms: Vec<Expression> },
    Number { value: i64 },
}

#[expect(dead_code, reason = "only its schema is used")]
#[derive(JsonSchema)]
enum Payment {
    Cash,
    Card { digits: String },
    Points(u32),
}

#[test]
fn a_fault_has_a_path_an_expectation_and_an_excerpt() {
    let leg = json!({ "properties": { "departs_at": { "format": "date-time" } } });
    let schema = json!({ "properties": { "legs": { "items": leg } } });
    assert_eq!(
        faults(schema, json!({ "legs": [{ "departs_at": "tomorrow" }] })),
        "`legs[0].departs_at` must be an RFC 3339 time, such as 2030-01-31T09:30:00Z; \
         got \"tomorrow\"."
    );
}

#[test]
fn missing_and_unknown_fields_are_named_and_three_are_shown() {
    let schema =
        json!({ "properties": { "a": {} }, "required": ["a"], "additionalProperties": false });
    assert_eq!(faults(schema.clone(), json!({})), "`a` is required.");
    assert_eq!(
        faults(schema, json!({ "a": 0, "b": 0, "c": 0, "d": 0, "e": 0 })),
        "`b` is not a known field. `c` is not a known field. `d` is not a known field. \
         There are more faults."
    );
}

#[test]
fn no_keyword_lets_the_payload_or_a_control_character_through() {
    let long = format!("\u{1b}[2J\n{}SECRET", "é".repeat(300));
    let (text, list, object) = (json!(long), json!([long, long]), json!({ &long: long }));
    for (schema, value) in [
        (json!({ "type": "integer" }), &object),
        (json!({ "enum": [1] }), &text),
        (json!({ "pattern": "^a" }), &text),
        (json!({ "not": {} }), &list),
        (json!({ "uniqueItems": true }), &list),
        (json!({ "contains": { "const": 1 } }), &list),
        (json!({ "unevaluatedItems": false }), &list),
        (json!({ "unevaluatedProperties": false }), &object),
        (json!({ "additionalProperties": false }), &object),
        (
            json!({ "additionalProperties": { "maxLength": 1 } }),
            &object,
        ),
        (json!({ "propertyNames": { "maxLength": 1 } }), &object),
        (json!({ "oneOf": [{}, {}] }), &object),
    ] {
        let message = faults(schema, value.clone());
        let is_clean = !message.contains("SECRET") && !message.contains(char::is_control);
        assert!(is_clean && message.len() < 400, "{message}");
    }
}

#[test]
fn a_union_reports_the_branch_that_was_meant() {
    assert_eq!(
        faults_as::<Option<Payment>>(json!(7)),
        r#"The value must be one of: ["Cash"], object with ["Card"], object with ["Points"]; got 7."#
    );
    assert_eq!(
        faults_as::<Option<Expression>>(json!({ "op": "Number", "value": "x" })),
        "`value` must be of type integer; got \"x\"."
    );
    assert_eq!(
        faults_as::<Payment>(json!({ "Card": {} })),
        "`Card.digits` is required."
    );
    let unknown_tag = faults_as::<Expression>(json!({ "op": "Divide" }));
    assert!(
        unknown_tag.contains(r#"{"op": "Add", …}, {"op": "Multiply""#),
        "{unknown_tag}"
    );
}

#[test]
fn a_fault_deep_in_a_recursive_union_is_found() {
    let mut value = json!({ "op": "Number" });
    for _ in 0..31 {
        value = json!({ "op": "Add", "terms": [value] });
    }
    let message = faults_as::<Expression>(value);
    assert!(message.starts_with("`terms[0].terms[0]") && message.ends_with("is required."));
}

#[test]
fn a_long_text_hides_no_fault_beside_it() {
    let schema = json!({ "required": ["to", "subject"] });
    assert_eq!(
        faults(schema, json!({ "body": "x".repeat(500_000) })),
        "`to` is required. `subject` is required."
    );
}

#[test]
fn a_large_value_full_of_faults_gives_the_first() {
    let mut items = vec![json!("fine"); 1_000];
    items.resize(500_000, json!(0));
    let list = json!({ "type": "array", "items": { "type": "string" } });
    assert_eq!(
        faults(json!({ "anyOf": [list, { "type": "null" }] }), items.into()),
        "`[1000]` must be of type string; got 0."
    );
}

#[test]
fn schemas_that_cannot_be_rewritten_still_give_a_fault() {
    let branches =
        json!([{ "type": "string" }, { "type": "array", "items": { "$ref": "#/anyOf/0" } }]);
    let old = json!({ "$schema": "http://json-schema.org/draft-04/schema#", "anyOf": branches });
    for schema in [old, json!({ "anyOf": branches })] {
        assert!(faults(schema, json!([1])).contains("anyOf"));
    }
}
