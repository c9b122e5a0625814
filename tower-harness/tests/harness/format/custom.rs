use serde_json::{Value, json};
use tower_harness::format::{Entry, Format, Reply};

use super::{answer, codec, read_all};

fn item(input: &str) -> Value {
    json!({"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "sql", "input": input})
}

fn responses(output: &Value) -> Reply {
    let body = json!({"status": "completed", "output": output});
    codec(Format::Responses).read_reply(&body).unwrap()
}

#[test]
fn text_is_the_argument_input_and_goes_back_as_it_came() {
    for (input, arguments) in [
        ("SELECT 1", r#"{"input":"SELECT 1"}"#),
        ("", r#"{"input":""}"#),
        (r#"{"q": 1}"#, r#"{"q": 1}"#),
    ] {
        let call = json!({"type": "custom", "id": "c1", "custom": {"name": "sql", "input": input}});
        let message = json!({"role": "assistant", "content": null, "tool_calls": [call]});
        let body = json!({"choices": [{"finish_reason": "tool_calls", "message": message}]});
        let chat = codec(Format::ChatCompletions).read_reply(&body).unwrap();
        for (reply, sent) in [
            (chat, message),
            (responses(&json!([item(input)])), item(input)),
        ] {
            assert_eq!(reply.calls()[0].name(), "sql");
            assert_eq!(reply.calls()[0].arguments_text().unwrap(), arguments);
            assert_eq!(reply.messages, [sent]);
        }
    }
}

#[test]
fn each_result_has_the_type_of_its_call_also_after_storage() {
    let function =
        json!({"type": "function_call", "call_id": "c2", "name": "find", "arguments": "{}"});
    let reply = responses(&json!([item("SELECT 1"), function]));
    let calls = serde_json::from_value::<Reply>(json!(reply))
        .unwrap()
        .calls();
    let results: Vec<_> = calls.iter().map(|call| answer(call, json!("ok"))).collect();
    let written = codec(Format::Responses).write_results(&results);
    assert_eq!(
        written,
        [
            json!({"type": "custom_tool_call_output", "call_id": "c1", "output": "ok"}),
            json!({"type": "function_call_output", "call_id": "c2", "output": "ok"}),
        ]
    );
    assert!(matches!(&read_all(&written)[0], Entry::Result(result) if result.text == "ok"));
    assert_eq!(
        codec(Format::Responses).write_calls(&calls)[0],
        json!({"type": "custom_tool_call", "call_id": "c1", "name": "sql", "input": "SELECT 1"})
    );
    let elsewhere = codec(Format::ChatCompletions).write_results(&results);
    assert_eq!(elsewhere[0]["tool_call_id"], "c1");
}

#[test]
fn an_unfinished_custom_call_cannot_run() {
    let mut item = item("DELETE FROM orders");
    item["status"] = "incomplete".into();
    assert_eq!(responses(&json!([item])).calls()[0].arguments_text(), None);
}
