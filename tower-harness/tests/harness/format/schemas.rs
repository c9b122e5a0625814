use schemars::{JsonSchema, schema_for};
use serde::Serialize;
use serde_json::{Value, json};
use tower_harness::{
    ToolDefinition,
    format::{Codec, Format, FormatError},
};

fn sent(schema: Value) -> Result<Value, FormatError> {
    let codec = Codec::new(Format::Anthropic, &[ToolDefinition::new("t", "", schema)])?;
    let sent = codec.tools()[0]["input_schema"].clone();
    assert!(jsonschema::draft202012::meta::is_valid(&sent), "{sent}");
    Ok(sent)
}

#[test]
fn an_empty_schema_becomes_an_object_with_properties() {
    for schema in [json!({}), json!(true), json!({"type": ["object", "null"]})] {
        assert_eq!(
            sent(schema).unwrap(),
            json!({"type": "object", "properties": {}})
        );
    }
}

#[test]
fn a_schema_that_takes_no_object_is_refused() {
    let error = sent(json!({"type": "array"})).unwrap_err().to_string();
    assert_eq!(
        error,
        r#"/0 ("t") must take an object: a model can send nothing else"#
    );
}

#[test]
fn a_tagged_enum_is_flattened_and_every_variant_still_fits() {
    #[derive(Serialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Payment {
        Card { number: String, cents: u32 },
        Cash { cents: u32 },
    }
    let schema = sent(schema_for!(Payment).to_value()).unwrap();
    assert_eq!(schema.get("oneOf"), None);
    assert_eq!(schema["required"], json!(["cents", "kind"]));
    assert!(schema["description"].as_str().unwrap().contains("oneOf"));

    let card = Payment::Card {
        number: "4".into(),
        cents: 1,
    };
    assert!(jsonschema::is_valid(&schema, &json!(card)));
    assert!(jsonschema::is_valid(
        &schema,
        &json!(Payment::Cash { cents: 1 })
    ));
    assert!(!jsonschema::is_valid(
        &schema,
        &json!({"kind": "Gold", "cents": 1})
    ));
}

#[test]
fn a_recursive_root_reference_is_lifted() {
    let node = json!({
        "properties": {"id": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}},
        "required": ["id"],
        "allOf": [{"$ref": "#/$defs/node"}],
    });
    let schema = sent(json!({"$ref": "#/$defs/node", "$defs": {"node": node}})).unwrap();
    assert_eq!(
        (schema.get("$ref"), &schema["required"]),
        (None, &json!(["id"]))
    );
    assert_eq!(schema["properties"], node["properties"]);
}

#[test]
fn a_root_reference_is_lifted_however_it_is_written() {
    let order = json!({"$anchor": "order", "properties": {"id": {"type": "integer"}}});
    for reference in ["#/$defs/an%20order", "#order"] {
        let schema = sent(json!({"$ref": reference, "$defs": {"an order": order}})).unwrap();
        assert_eq!(schema["properties"], order["properties"], "{reference}");
    }
}

#[test]
fn a_reference_into_a_flattened_branch_does_not_dangle() {
    let schema = sent(json!({"anyOf": [
        {"properties": {"a": {"type": "string"}}},
        {"properties": {"b": {"$ref": "#/anyOf/0/properties/a"}}},
    ]}));
    assert_eq!(
        schema.unwrap()["properties"],
        json!({"a": {"type": "string"}, "b": {}})
    );
}

#[test]
fn subschemas_are_mended_and_data_is_not() {
    let schema = sent(json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "any": true,
            "list": {"type": "array", "default": {"type": "array"}},
            "pair": {"type": "array", "items": [{"type": "string"}], "additionalItems": false},
            "size": {"minimum": 0, "exclusiveMinimum": true},
        },
    }));
    let expected = json!({"type": "object", "properties": {
        "any": {},
        "list": {"type": "array", "items": {}, "default": {"type": "array"}},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": false},
        "size": {"minimum": 0},
    }});
    assert_eq!(schema.unwrap(), expected);
}
