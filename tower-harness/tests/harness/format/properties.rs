use std::collections::HashSet;

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};
use tower_harness::{
    ToolCall, ToolDefinition,
    format::{Codec, Entry, Format, definitions, entries},
};

use super::{FORMATS, answer, body, codec, read_all, tool};

/// JSON made of the words that the formats use, so that it gets past their first check.
fn json() -> impl Strategy<Value = Value> {
    let words = "type role user assistant model tool content parts text name id function \
        tool_calls arguments input tool_use tool_result function_call functionCall object array \
        properties items anyOf allOf $ref # required parameters functionDeclarations nullable";
    let word = select(words.split_whitespace().collect::<Vec<_>>());
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        word.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((word.clone(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => (0..).map(|n: u8| n.to_string()).zip(items).collect(),
        Value::Object(map) => map.keys().cloned().zip(map.values()).collect(),
        _ => Vec::new(),
    };
    let below = children
        .into_iter()
        .flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

/// The ids of the calls and of the results in a conversation.
fn ids(messages: &[Value]) -> (Vec<Option<String>>, Vec<Option<String>>) {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for entry in read_all(messages) {
        match entry {
            Entry::Call(call) => calls.push(call.id().map(Into::into)),
            Entry::Result(result) => results.push(result.id),
            _ => {}
        }
    }
    (calls, results)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_name_goes_out_allowed_and_comes_back_whole(
        format in select(&FORMATS[..]),
        names in proptest::collection::hash_set("[a1._:/ é-]{0,3}|a{60,140}[b.]", 1..8),
    ) {
        let tools: Vec<_> = names.iter().map(|name| tool(name)).collect();
        let codec = Codec::new(format, &tools).unwrap();
        let pattern = match format {
            Format::Gemini => "^[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}$",
            _ => "^[a-zA-Z0-9_-]{1,64}$",
        };
        let allowed = jsonschema::validator_for(&json!({"pattern": pattern})).unwrap();
        for (sent, tool) in definitions(codec.tools()).unwrap().iter().zip(&tools) {
            prop_assert!(allowed.is_valid(&json!(sent.name)), "{}", sent.name);
            let reply = codec.read_reply(&body(format, &[(json!("a"), &sent.name, json!({}))]));
            let calls = reply.unwrap().calls();
            prop_assert_eq!(calls[0].name(), &tool.name);
        }
    }

    #[test]
    fn every_call_is_paired_with_its_result_whatever_the_ids(
        format in select(&FORMATS[..]),
        given in vec(option::of("[ab.]{0,2}"), 1..8),
    ) {
        let codec = codec(format);
        let made: Vec<_> = given.iter().map(|id| (json!(id), "find", json!({}))).collect();
        let reply = codec.read_reply(&body(format, &made)).unwrap();
        let own = given.iter().flatten().map(|id| ToolCall::new("find", json!({})).with_id(id));
        let own: Vec<_> = own.collect();
        for (mut messages, calls) in [(reply.messages.clone(), reply.calls()), (codec.write_calls(&own), own)] {
            let results: Vec<_> = calls.iter().map(|call| answer(call, json!(1))).collect();
            messages.extend(codec.write_results(&results));
            let (asked, answered) = ids(&messages);
            prop_assert_eq!(&asked, &answered);
            if format != Format::Gemini {
                prop_assert_eq!(asked.iter().flatten().collect::<HashSet<_>>().len(), calls.len());
            }
            if format == Format::Anthropic {
                prop_assert!(asked.iter().flatten().all(|id| !id.contains('.')));
            }
        }
    }

    #[test]
    fn calls_and_results_survive_a_trip(
        format in select(&FORMATS[..]),
        value in json(),
        text in any::<String>(),
    ) {
        let call = ToolCall::new("find", json!({"q": value, "big": u64::MAX})).with_id("a");
        let mut messages = codec(format).write_calls(std::slice::from_ref(&call));
        messages.extend(codec(format).write_results(&[answer(&call, json!(text))]));
        let [Entry::Call(read), Entry::Result(result)] = &read_all(&messages)[..] else {
            panic!("{messages:?}");
        };
        prop_assert_eq!(read.arguments_text(), call.arguments_text());
        prop_assert_eq!(&result.text, &text);
    }

    #[test]
    fn a_damaged_reply_is_refused_or_echoed_with_all_its_calls(
        format in select(&FORMATS[..]),
        place in any::<prop::sample::Index>(),
        damage in json(),
    ) {
        let mut body = body(format, &[(json!("a"), "find", json!({})), (json!("b"), "find", json!({}))]);
        let places = pointers(&body, "");
        *body.pointer_mut(place.get::<String>(&places)).unwrap() = damage;
        if let Ok(reply) = codec(format).read_reply(&body) {
            prop_assert_eq!(ids(&reply.messages).0.len(), reply.calls().len());
        }
    }

    #[test]
    fn any_json_is_read_or_refused_and_any_schema_is_sent_as_a_plain_object(value in json()) {
        let _ = (entries(&value), definitions(&json!([value])));
        if let Ok(codec) = Codec::new(Format::Responses, &[ToolDefinition::new("t", "", value)]) {
            let sent = &codec.tools()[0]["parameters"];
            prop_assert_eq!(&sent["type"], "object");
            prop_assert!(["anyOf", "allOf", "$ref"].iter().all(|key| sent.get(key).is_none()));
        }
    }
}
