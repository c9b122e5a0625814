use std::hint::black_box;

use benches::Comparison;
use serde_json::{Value, json};
use tower::Layer;
use tower_schema::{ArgumentsLayer, Limits, ResultLayer, Schema};

use benches::work::{calls, echo, order_schema, repeat};

pub(crate) fn compiled() -> (Schema, jsonschema::Validator) {
    let bare = jsonschema::validator_for(&order_schema()).unwrap();
    (Schema::new(order_schema()).unwrap(), bare)
}

pub(crate) fn valid(size: &str, order: &Value) {
    let (schema, bare) = compiled();
    let arguments = ArgumentsLayer::new(schema.clone(), |value: &&Value| value).layer(echo());
    let result = ResultLayer::new(schema.clone(), |value: &&Value| value).layer(echo());
    Comparison::new(
        format!("schema: valid arguments, {size}"),
        calls(arguments, |_| order),
    )
    .against("result layer", None, calls(result, |_| order))
    .against("no layer", None, repeat(|| schema.check(black_box(order))))
    .against(
        "jsonschema is_valid",
        None,
        repeat(|| bare.is_valid(black_box(order))),
    )
    .run();

    let text = order.to_string();
    Comparison::new(
        format!("schema: parse, {size}"),
        repeat(|| Limits::new().parse(&text).unwrap()),
    )
    .against(
        "serde_json",
        None,
        repeat(|| serde_json::from_str::<Value>(&text).unwrap()),
    )
    .run();
}

pub(crate) fn faulty(size: &str, order: &Value) {
    let (schema, bare) = compiled();
    let mut quoted = order.clone();
    for line in quoted["lines"].as_array_mut().unwrap() {
        line["quantity"] = "2".into();
    }
    let mut zeros = order.clone();
    zeros["lines"] = vec![0; order["lines"].to_string().len() / 2].into();

    Comparison::new(
        format!("schema: a fault in every item, {size}"),
        repeat(|| schema.check(&zeros).unwrap_err()),
    )
    .against(
        "jsonschema iter_errors",
        None,
        repeat(|| bare.iter_errors(&zeros).take(3).count()),
    )
    .run();
    Comparison::new(
        format!("schema: coerce every item, {size}"),
        repeat(|| schema.coerce(&quoted).unwrap()),
    )
    .against("clone", None, repeat(|| quoted.clone()))
    .run();
}

pub(crate) fn past_the_limits() {
    let (schema, _) = compiled();
    let (value, text) = (json!(vec![0; 5_000_000]), "[".repeat(1 << 20));
    Comparison::new(
        "schema: refuse a 10 MB value",
        repeat(|| schema.check(black_box(&value)).unwrap_err()),
    )
    .against(
        "text a million levels deep",
        None,
        repeat(|| schema.parse(&text).unwrap_err()),
    )
    .run();
}
