use std::{borrow::Cow, collections::BTreeMap};

use schemars::JsonSchema;
use serde_json::{Value, json};
use tower_schema::Schema;

fn coerce<T: JsonSchema>(value: Value) -> Option<Value> {
    let schema = Schema::of::<T>().unwrap();
    schema.coerce(&value).ok().map(Cow::into_owned)
}

#[test]
fn integers_are_coerced_exactly_or_not_at_all() {
    let large = coerce::<i64>(json!("9007199254740993"));
    assert_eq!(large, Some(json!(9_007_199_254_740_993_u64)));
    for text in [
        "1.5",
        "5.0",
        "1e2",
        "007",
        "+5",
        " 5",
        "5 ",
        "",
        "18446744073709551616",
        "true",
    ] {
        assert_eq!(coerce::<i64>(json!(text)), None, "{text:?}");
    }
}

#[test]
fn a_number_that_would_lose_digits_stays_a_string() {
    assert_eq!(coerce::<f64>(json!("19.90")), Some(json!(19.9)));
    for text in ["0.12345678901234567890123", "1e-999", "1e999", "NaN"] {
        assert_eq!(coerce::<f64>(json!(text)), None, "{text}");
    }
}

#[test]
fn coercion_follows_references_options_maps_and_tuples() {
    #[expect(dead_code, reason = "only its schema is used")]
    #[derive(JsonSchema)]
    struct Line {
        sku: String,
        counts: BTreeMap<String, u8>,
        pair: (bool, String),
        ids: Vec<u32>,
    }
    let sent =
        json!([{ "sku": "5", "counts": { "a": "5" }, "pair": ["true", "true"], "ids": "[1]" }]);
    let meant = json!([{ "sku": "5", "counts": { "a": 5 }, "pair": [true, "true"], "ids": [1] }]);
    assert_eq!(coerce::<Vec<Option<Line>>>(sent), Some(meant));
}

#[test]
fn a_string_that_the_schema_may_want_is_left_alone() {
    let either = json!({ "anyOf": [{ "type": "integer" }, { "enum": ["1"] }] });
    let schema = Schema::new(json!({ "prefixItems": [either, { "type": "integer" }] })).unwrap();
    assert_eq!(
        *schema.coerce(&json!(["1", "2", "3"])).unwrap(),
        json!(["1", 2, "3"])
    );
    assert!(matches!(
        schema.coerce(&json!(["1", 2])),
        Ok(Cow::Borrowed(_))
    ));
}

#[test]
fn a_coerced_value_is_checked_again() {
    let schema = Schema::new(json!({ "type": "integer", "maximum": 100 })).unwrap();
    let refusal = schema.coerce(&json!("500")).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "The value must be at most 100; got 500."
    );
}

#[test]
fn any_text_that_is_coerced_to_an_integer_spells_it() {
    let schema = Schema::of::<i64>().unwrap();
    let pieces = ["-", "+", "0", "7", "9007199254740993", ".", "e", " "];
    let (mut rng, mut coerced) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let text = String::from_iter((0..rng.usize(1..5)).filter_map(|_| rng.choice(pieces)));
        if let Ok(number) = schema.coerce(&json!(text)) {
            assert_eq!(number.to_string(), text);
            coerced += 1;
        }
    }
    assert!(coerced > 100, "{coerced}");
}

#[test]
fn a_null_that_the_schema_does_not_take_is_an_absent_member() {
    let (count, note) = (
        json!({ "type": "integer" }),
        json!({ "type": ["string", "null"] }),
    );
    let properties = json!({ "id": count, "limit": count, "note": note, "page": { "$ref": "#" } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["id"] });
    let schema = Schema::new(schema).unwrap();
    let sent = json!({ "id": 1, "limit": null, "note": null, "page": { "id": "2", "page": null } });
    assert!(schema.check(&sent).is_err());
    let meant = json!({ "id": 1, "note": null, "page": { "id": 2 } });
    assert_eq!(*schema.coerce(&sent).unwrap(), meant);
    let refusal = schema.coerce(&json!({ "id": null })).unwrap_err();
    assert_eq!(refusal.to_string(), "`id` is required.");
}
