use serde_json::json;
use tower_harness::{
    Failure, ToolCall, ToolResult,
    format::{Entry, entries},
};

use super::{FORMATS, answer, codec, read_all};

#[test]
fn results_take_each_providers_shape() {
    let call = ToolCall::new("find", json!({})).with_id("a");
    let failed = ToolResult {
        id: Some("b".into()),
        name: "find".into(),
        outcome: Err(Failure::fatal("no")),
    };
    let (ok, error) = (r#"{"hits":2}"#, failed.text());
    let results = [answer(&call, json!({"hits": 2})), failed];
    let shapes = [
        json!([
            {"role": "tool", "tool_call_id": "a", "content": ok},
            {"role": "tool", "tool_call_id": "b", "content": error},
        ]),
        json!([
            {"type": "function_call_output", "call_id": "a", "output": ok},
            {"type": "function_call_output", "call_id": "b", "output": error},
        ]),
        json!([{"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": ok, "is_error": false},
            {"type": "tool_result", "tool_use_id": "b", "content": error, "is_error": true},
        ]}]),
        json!([{"role": "user", "parts": [
            {"functionResponse": {"id": "a", "name": "find", "response": {"output": ok}}},
            {"functionResponse": {"id": "b", "name": "find", "response": {"error": error}}},
        ]}]),
    ];
    for (format, shape) in FORMATS.into_iter().zip(shapes) {
        assert_eq!(json!(codec(format).write_results(&results)), shape);
        assert!(codec(format).write_results(&[]).is_empty());
    }
}

#[test]
fn what_the_user_says_is_read_back() {
    for format in FORMATS {
        let read = read_all(&[codec(format).write_user("Hi")]);
        assert!(
            matches!(&read[..], [Entry::User(text)] if text == "Hi"),
            "{format:?}"
        );
    }
}

#[test]
fn results_in_a_user_turn_are_not_input_from_the_user() {
    let result = json!({
        "type": "tool_result",
        "tool_use_id": "a",
        "content": [{"type": "text", "text": "No "}, {"type": "text", "text": "seats"}],
        "is_error": true,
    });
    let read = read_all(&[json!({"role": "user", "content": [result]})]);
    assert!(
        matches!(&read[..], [Entry::Result(result)] if result.is_error && result.text == "No seats")
    );

    let read = read_all(&[
        json!({"role": "user", "content": [result, {"type": "text", "text": "Go on"}]}),
    ]);
    assert!(matches!(&read[..], [Entry::Result(_), Entry::User(_)]));
}

#[test]
fn a_conversation_saved_by_an_sdk_is_read() {
    let read = read_all(&[
        json!({"role": "system", "content": "Be brief."}),
        json!({"role": "assistant", "content": null, "tool_calls": null, "function_call": null}),
        json!({"role": "model", "parts": [{"text": null, "function_call": {"id": null, "name": "now", "args": null}}]}),
        json!({"role": "user", "parts": [{"function_response": {"name": "now", "response": {"hour": 9}}}]}),
    ]);
    let [Entry::Call(call), Entry::Result(result)] = &read[..] else {
        panic!("{read:?}")
    };
    assert_eq!(
        (call.id(), call.arguments_text().as_deref()),
        (None, Some(""))
    );
    assert_eq!(result.text, r#"{"hour":9}"#);
}

#[test]
fn a_message_whose_calls_would_go_unread_is_an_error() {
    for (message, pointer) in [
        (
            json!({"role": "assistant", "function_call": {"name": "a"}}),
            "/function_call",
        ),
        (
            json!({"role": "assistant", "tool_calls": {"id": "a"}}),
            "/tool_calls",
        ),
        (
            json!({"role": "assistant", "tool_calls": [{"name": "a"}]}),
            "/tool_calls/0/function/name",
        ),
        (json!({"role": "ai", "content": ""}), "/role"),
        (json!({"type": "ai", "content": ""}), "/role"),
    ] {
        assert_eq!(entries(&message).unwrap_err().pointer(), pointer);
    }
}
