use serde_json::{Value, json};
use tower_harness::{
    ToolCall, ToolDefinition,
    format::{Codec, Format, Reply, definitions},
};

use super::body;

/// A codec for a tool with these arguments, and the names that it sends for them, in order.
fn offer(format: Format, names: &[&str]) -> (Codec, Vec<String>) {
    let properties: Value = names.iter().map(|&name| (name, json!({}))).collect();
    let schema = json!({"type": "object", "properties": properties, "required": names});
    let codec = Codec::new(format, &[ToolDefinition::new("apps.list", "", schema)]).unwrap();
    let sent = definitions(codec.tools()).unwrap().remove(0).parameters;
    let required: Vec<String> = serde_json::from_value(sent["required"].clone()).unwrap();
    assert!(
        required
            .iter()
            .all(|name| sent["properties"][name].is_object())
    );
    assert_eq!(sent["properties"].as_object().unwrap().len(), names.len());
    (codec, required)
}

fn reply(codec: &Codec, arguments: &Value) -> Reply {
    let call = (json!("c1"), codec.wire_name("apps.list"), arguments.clone());
    codec.read_reply(&body(Format::Anthropic, &[call])).unwrap()
}

#[test]
fn an_argument_that_anthropic_refuses_has_a_stand_in_on_the_wire_only() {
    let long = "a".repeat(65);
    let names = [
        "page.size",
        "filter[id]",
        "filter(id)",
        "$top",
        "größe",
        &long,
    ];
    assert_eq!(offer(Format::Responses, &names).1, names);

    let (codec, sent) = offer(Format::Anthropic, &names);
    let allowed = regex::Regex::new("^[a-zA-Z0-9_.-]{1,64}$").unwrap();
    assert!(sent.iter().all(|name| allowed.is_match(name)), "{sent:?}");
    assert_eq!(sent[0], "page.size");

    let (own, on_wire): (Value, Value) = (
        names.into_iter().zip(0..).collect(),
        sent.into_iter().zip(0..).collect(),
    );
    let reply = reply(&codec, &on_wire);
    let arguments = reply.calls()[0].arguments_text().unwrap();
    assert_eq!(arguments.parse::<Value>().unwrap(), own);
    let carried = codec.write_calls(&[ToolCall::from_text("apps.list", arguments)]);
    for messages in [reply.messages, carried] {
        assert_eq!(messages[0]["content"][0]["input"], on_wire);
    }
}

#[test]
fn a_call_that_gives_an_argument_under_both_names_cannot_run() {
    let (codec, sent) = offer(Format::Anthropic, &["$top"]);
    let reply = reply(&codec, &json!({"$top": 1, &sent[0]: 2}));
    assert_eq!(reply.calls()[0].arguments_text(), None);
}
