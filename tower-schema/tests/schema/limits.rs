use serde_json::{Value, json};
use tower_classify::{Code, Failure};
use tower_schema::{Limits, Schema};

#[test]
fn text_and_parsed_values_meet_the_same_limits() {
    let value = json!({ "a": [1, -20, 1.5, true, false, null, "é", []], "b": {} });
    let text = value.to_string();
    let exact = Limits::new().max_bytes(text.len()).max_depth(3);
    assert!(exact.check(&value).is_ok() && exact.parse(&text).is_ok());
    for tight in [exact.max_bytes(text.len() - 1), exact.max_depth(2)] {
        let refusal = tight.check(&value).unwrap_err();
        assert_eq!(tight.parse(&text).unwrap_err(), refusal);
        assert_eq!(Failure::from(refusal).code(), Code::TooLarge);
    }
}

#[test]
fn the_defaults_are_stated_in_the_refusal() {
    let schema = Schema::new(json!({})).unwrap();
    let large = schema.check(&json!("x".repeat(5 << 20))).unwrap_err();
    assert!(large.to_string().contains("4194304 bytes"));
    let deep = schema.parse(&"[".repeat(1_000_000)).unwrap_err();
    assert!(deep.to_string().contains("64 levels"));
}

#[test]
fn a_value_too_deep_to_walk_is_refused() {
    let mut value = Value::Null;
    for _ in 0..200_000 {
        value = Value::Array(vec![value]);
    }
    let schema = Schema::new(json!({ "items": { "$ref": "#" } })).unwrap();
    let verdicts = [schema.check(&value).err(), schema.coerce(&value).err()];
    // Dropping it whole would overflow the stack.
    while let Some(inner) = value.as_array_mut().and_then(Vec::pop) {
        value = inner;
    }
    assert!(
        verdicts
            .into_iter()
            .all(|verdict| verdict.unwrap().is_too_large())
    );
}
