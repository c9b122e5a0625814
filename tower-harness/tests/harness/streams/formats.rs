//! What only one provider's stream does.

use std::{error::Error, time::Duration};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tower_classify::ErrorEvent;
use tower_harness::{
    Class, Code, Failure,
    format::{Finish, Format, Format::*, Reply},
    model::Delta,
};

use super::{body, codec, once, restart, text, wire::Script};

async fn reply(format: Format, events: &[Value]) -> Reply {
    once(format, body(events)).await.1.unwrap().reply
}

async fn failure(format: Format, events: &[Value]) -> Failure {
    once(format, body(events)).await.1.unwrap_err()
}

/// Each call's name, and its arguments if it may run.
fn calls(reply: &Reply) -> Value {
    let calls = reply.calls().into_iter();
    Value::from_iter(calls.map(|call| json!([call.name(), call.arguments_text()])))
}

fn chat(deltas: &[Value], reason: &str) -> Vec<Value> {
    let chunk = |delta| json!({"choices": [{"delta": delta}]});
    let end = json!({"choices": [{"finish_reason": reason}]});
    (deltas.iter().map(chunk).chain([end, json!("[DONE]")])).collect()
}

/// Each block is its start and then its deltas.
fn anthropic(blocks: &[&[Value]], reason: &str) -> Vec<Value> {
    let mut events = vec![json!({"type": "message_start", "message": {"id": "m"}})];
    for (index, block) in blocks.iter().enumerate() {
        let delta = |it| json!({"type": "content_block_delta", "index": index, "delta": it});
        events.push(
            json!({"type": "content_block_start", "index": index, "content_block": block[0]}),
        );
        events.extend(block[1..].iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn tool_use(input: &str) -> [Value; 2] {
    [
        json!({"type": "tool_use", "id": "t", "name": "find", "input": {}}),
        json!({"type": "input_json_delta", "partial_json": input}),
    ]
}

#[tokio::test]
async fn chat_calls_are_told_apart_however_a_server_numbers_them() {
    let piece = |index: Value, id: Value, name: Value, arguments: &str| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"role": "assistant", "tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
    };
    // The index, the ids of both calls, and the id and name in the first one's second piece.
    for [index, a, b, id, name] in [
        [json!(0), json!("a"), json!("b"), json!(null), json!(null)],
        [json!(0), json!("a"), json!("b"), json!("a"), json!("find")],
        [json!(0), json!("a"), json!("b"), json!("other"), json!("")],
        [json!(null), json!("a"), json!("b"), json!(""), json!(null)],
        [json!(null), json!(""), json!(""), json!(""), json!(null)],
    ] {
        let deltas = [
            piece(index.clone(), a, json!("find"), r#"{"q":"#),
            piece(index.clone(), id, name, "1}"),
            piece(index, b, json!("find"), r#"{"q":2}"#),
        ];
        let reply = reply(ChatCompletions, &chat(&deltas, "tool_calls")).await;
        let expected = json!([["find", r#"{"q":1}"#], ["find", r#"{"q":2}"#]]);
        assert_eq!(calls(&reply), expected, "{deltas:?}");
    }
}

#[tokio::test]
async fn chat_keeps_a_servers_own_fields_and_a_custom_calls_input() {
    let detail = |key: &str, value: &str| json!({"reasoning_details": [{"index": 0, "type": "reasoning.text", "format": "f", key: value}]});
    let signed = json!({"google": {"thought_signature": "g"}});
    let custom = json!({"name": "find", "input": "SELECT "});
    let deltas = [
        detail("text", "Let me "),
        detail("text", "see."),
        detail("signature", "s"),
        json!({"tool_calls": [{"index": 0, "id": "a", "type": "custom", "custom": custom, "extra_content": signed}]}),
        json!({"tool_calls": [{"index": 0, "custom": {"input": "1"}}]}),
    ];
    let reply = reply(ChatCompletions, &chat(&deltas, "tool_calls")).await;
    let expected = json!({
        "role": "assistant",
        "content": null,
        "reasoning_details": [{"index": 0, "type": "reasoning.text", "format": "f", "text": "Let me see.", "signature": "s"}],
        "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "find", "input": "SELECT 1"}, "extra_content": signed}],
    });
    assert_eq!(reply.messages, [expected]);
}

#[tokio::test]
async fn chat_content_may_begin_as_parts_and_go_on_as_text() {
    let thinking = json!({"type": "thinking", "thinking": []});
    let deltas = [json!(""), json!([thinking]), json!("He"), json!("llo")];
    let deltas = deltas.map(|content| json!({"content": content}));
    let reply = reply(ChatCompletions, &chat(&deltas, "stop")).await;
    let parts = json!([thinking, {"type": "text", "text": "Hello"}]);
    assert_eq!(
        (&*reply.text, &reply.messages[0]["content"]),
        ("Hello", &parts)
    );
}

#[tokio::test]
async fn chat_reads_the_first_choice_and_needs_its_finish_reason() {
    let mut events = chat(&[json!({"content": "a"})], "stop");
    let other = json!({"index": 1, "delta": {"content": "b"}, "finish_reason": "stop"});
    events.insert(0, json!({"choices": [other]}));
    assert_eq!(reply(ChatCompletions, &events).await.text, "a");

    // A proxy may add `[DONE]` to a stream that broke off behind it.
    events.remove(2);
    let failure = failure(ChatCompletions, &events).await;
    assert!(failure.message().contains("before its last event"));
}

#[tokio::test]
async fn a_call_is_shown_under_its_real_name_and_does_not_run_at_the_token_limit() {
    let codec = codec(ChatCompletions);
    let function = json!({"name": codec.wire_name("shop.pay"), "arguments": "{}"});
    let call = json!({"tool_calls": [{"index": 0, "id": "a", "function": function}]});
    let (deltas, turn) = once(ChatCompletions, body(&chat(&[call], "length"))).await;
    let (index, name) = (0, "shop.pay".to_owned());
    assert_eq!(deltas[0], Delta::Call { index, name });
    assert_eq!(calls(&turn.unwrap().reply), json!([["shop.pay", null]]));
}

#[tokio::test]
async fn anthropic_blocks_go_back_whole_even_where_they_are_not_understood() {
    let (citation, novel) = (json!({"cited_text": "x"}), json!({"type": "novel", "a": 1}));
    let blocks: [&[Value]; 4] = [
        &[
            json!({"type": "compaction", "content": null}),
            json!({"type": "compaction_delta", "content": "So far", "encrypted_content": "e"}),
        ],
        &[novel.clone(), json!({"type": "novel_delta"})],
        &[
            json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}),
            json!({"type": "input_json_delta", "partial_json": r#"{"query": "q"}"#}),
        ],
        &[
            json!({"type": "text", "text": ""}),
            json!({"type": "citations_delta", "citation": citation}),
            json!({"type": "text_delta", "text": "Hi"}),
        ],
    ];
    let (deltas, turn) = once(Anthropic, body(&anthropic(&blocks, "end_turn"))).await;
    let expected = json!([
        {"type": "compaction", "content": "So far", "encrypted_content": "e"},
        novel,
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "text", "text": "Hi", "citations": [citation]},
    ]);
    assert_eq!(turn.unwrap().reply.messages[0]["content"], expected);
    assert_eq!(deltas, [text("Hi")]);
}

#[tokio::test]
async fn anthropic_arguments_that_are_broken_do_not_become_empty_ones() {
    let reply = reply(
        Anthropic,
        &anthropic(&[&tool_use(r#"{"q": "a"#)], "tool_use"),
    )
    .await;
    assert_eq!(calls(&reply), json!([["find", r#"{"q": "a"#]]));
    assert_eq!(reply.messages[0]["content"][0]["input"], json!({}));
}

#[tokio::test]
async fn anthropics_token_limit_is_not_hidden_by_a_later_reason() {
    let mut events = anthropic(&[&tool_use("")], "max_tokens");
    let later = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}});
    events.insert(events.len() - 1, later);
    assert_eq!(reply(Anthropic, &events).await.finish, Finish::CutOff);
}

#[tokio::test]
async fn a_block_that_anthropic_takes_back_is_taken_back_from_the_consumer() {
    let said = [json!({"type": "text", "text": "Hi"})];
    let mut events = anthropic(&[&said, &tool_use("{}")], "tool_use");
    events[5]["incomplete"] = true.into();
    let (deltas, turn) = once(Anthropic, body(&events)).await;
    assert!(deltas.ends_with(&[restart("m"), text("Hi")]), "{deltas:?}");
    assert_eq!(calls(&turn.unwrap().reply), json!([]));
}

#[tokio::test]
async fn responses_falls_back_on_the_finished_items_if_the_last_event_has_none() {
    let mut script = Script::saying(&["Hi"]);
    script.calls.push(vec!["{}".into()]);
    let (whole, mut events) = script.write(Responses);
    events.last_mut().unwrap()["response"]["output"] = json!([]);
    let expected = codec(Responses).read_reply(&whole).unwrap();
    assert_eq!(json!(reply(Responses, &events).await), json!(expected));

    events.remove(events.len() - 2);
    assert_eq!(
        failure(Responses, &events).await.code(),
        Code::InvalidResult
    );

    let response = json!({"incomplete_details": {"reason": "max_output_tokens"}});
    *events.last_mut().unwrap() = json!({"type": "response.incomplete", "response": response});
    assert_eq!(reply(Responses, &events).await.finish, Finish::CutOff);
}

#[tokio::test]
async fn responses_commentary_is_not_shown_as_the_answer_and_a_custom_call_is_read() {
    let said = json!([{"type": "output_text", "text": "Looking."}]);
    let output = json!([
        {"type": "message", "role": "assistant", "phase": "commentary", "content": said},
        {"type": "custom_tool_call", "call_id": "a", "name": "find", "input": "x"},
    ]);
    let added = |at: usize| json!({"type": "response.output_item.added", "output_index": at, "item": output[at]});
    let events = [
        added(0),
        json!({"type": "response.output_text.delta", "output_index": 0, "delta": "Looking."}),
        added(1),
        json!({"type": "response.custom_tool_call_input.delta", "output_index": 1, "delta": "x"}),
        json!({"type": "response.completed", "response": {"output": output}}),
    ];
    let (deltas, turn) = once(Responses, body(&events)).await;
    let (index, name, text) = (0, "find".into(), "x".into());
    let expected = [
        Delta::Reasoning("Looking.".into()),
        Delta::Call { index, name },
        Delta::Arguments { index, text },
    ];
    assert_eq!(deltas, expected);
    assert_eq!(
        calls(&turn.unwrap().reply),
        json!([["find", r#"{"input":"x"}"#]])
    );
}

#[tokio::test]
async fn gemini_may_block_a_prompt_and_may_not_send_a_call_in_pieces() {
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    assert_eq!(reply(Gemini, &[blocked]).await.finish, Finish::Refused);

    let part = json!({"functionCall": {"name": "find", "willContinue": true}});
    let chunk = json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]});
    let failure = failure(Gemini, &[chunk]).await;
    assert!(failure.message().contains("streamFunctionCallArguments"));
}

#[tokio::test]
async fn an_error_event_means_what_the_same_body_would() {
    let retry = json!([{"retryDelay": "2s"}]);
    let failed =
        |code: &str| json!({"type": "response.failed", "response": {"error": {"code": code}}});
    let typed = |kind: &str| json!({"type": "error", "error": {"type": kind}});
    for (format, error, code) in [
        (Anthropic, typed("overloaded_error"), Code::Unavailable),
        (Anthropic, typed("authentication_error"), Code::Unauthorized),
        (Anthropic, typed("billing_error"), Code::QuotaExhausted),
        (Responses, failed("context_length_exceeded"), Code::TooLarge),
        (Responses, failed("bio_policy"), Code::InvalidArguments),
        (
            Responses,
            json!({"type": "error", "code": "rate_limit_exceeded"}),
            Code::RateLimited,
        ),
        (
            ChatCompletions,
            json!({"error": {"type": "server_error"}}),
            Code::Failed,
        ),
        (
            ChatCompletions,
            json!({"error": "out of memory"}),
            Code::Failed,
        ),
        (
            Gemini,
            json!({"error": {"code": 429, "details": retry}}),
            Code::RateLimited,
        ),
    ] {
        let (_, mut events) = Script::saying(&["a", "b"]).write(format);
        events.insert(2, error.clone());
        let failure = failure(format, &events).await;
        assert_eq!(failure.code(), code, "{error}");
        assert_eq!(failure.class(), code.class());
        let wait = (format == Gemini).then_some(Duration::from_secs(2));
        assert_eq!(failure.retry_after(), wait);
        let source: &ErrorEvent = failure.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.data, error);
    }
}

#[tokio::test]
async fn a_body_that_is_no_stream_is_named_as_such() {
    for (bytes, cause) in [
        ("", "asks for a stream"),
        (r#"{"choices": []}"#, "/choices is empty"),
        ("{}\n{}\n", "not a stream of server-sent events"),
        ("<html>\n", "not a stream of server-sent events"),
        ("data: {\"cho\n\n", "not JSON"),
    ] {
        let body = stream::iter([Ok(bytes.into())]).boxed();
        let failure = once(ChatCompletions, body).await.1.unwrap_err();
        assert!(failure.message().contains(cause), "{failure}");
        assert_eq!(failure.class(), Class::Ambiguous);
    }
}
