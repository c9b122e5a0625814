use serde_json::{Value, json};
use tower_harness::{
    Code, Failure,
    format::{Entry, Finish, Format, Reply, Usage},
};

use super::{FORMATS, body, codec, read_all};

fn one_call(format: Format) -> Value {
    body(format, &[(json!("c1"), "find", json!({"q": "x"}))])
}

/// The reply to one call, with `fields` set in the object at `pointer`.
fn changed(format: Format, pointer: &str, fields: &Value) -> Reply {
    let mut body = one_call(format);
    let object = body.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
    object.extend(fields.as_object().unwrap().clone());
    codec(format).read_reply(&body).unwrap()
}

#[test]
fn a_complete_call_is_read_and_survives_storage() {
    for format in FORMATS {
        let reply = codec(format).read_reply(&one_call(format)).unwrap();
        let stored: Reply = serde_json::from_value(json!(reply)).unwrap();
        assert_eq!(stored, reply);
        let [call] = &stored.calls()[..] else {
            panic!("{format:?}")
        };
        assert_eq!((call.id(), call.name()), (Some("c1"), "find"));
        assert_eq!(call.arguments_text().unwrap(), r#"{"q":"x"}"#);
        assert!(!reply.is_final() && reply.usage.is_none());
    }
}

#[test]
fn calls_of_an_unfinished_reply_are_answered_but_cannot_run() {
    use Finish::{CutOff, Paused, Refused};
    let other = |reason: &str| Finish::Other(reason.into());
    let chat = |reason| {
        (
            Format::ChatCompletions,
            "/choices/0",
            json!({"finish_reason": reason}),
        )
    };
    let claude = |reason| (Format::Anthropic, "", json!({"stop_reason": reason}));
    let gemini = |reason| {
        (
            Format::Gemini,
            "/candidates/0",
            json!({"finishReason": reason}),
        )
    };
    let incomplete = |reason| {
        let fields = json!({"status": "incomplete", "incomplete_details": {"reason": reason}});
        (Format::Responses, "", fields)
    };
    for ((format, pointer, fields), finish) in [
        (chat(Some("length")), CutOff),
        (chat(Some("content_filter")), Refused),
        (chat(Some("novel")), other("novel")),
        (chat(None), other("")),
        (
            (
                Format::ChatCompletions,
                "/choices/0/message",
                json!({"refusal": "No."}),
            ),
            Refused,
        ),
        (incomplete("max_output_tokens"), CutOff),
        (incomplete("content_filter"), Refused),
        (incomplete("steered"), other("steered")),
        (
            (Format::Responses, "", json!({"status": "cancelled"})),
            other("cancelled"),
        ),
        (
            (
                Format::Responses,
                "/output/0",
                json!({"status": "incomplete"}),
            ),
            other("incomplete"),
        ),
        (claude("max_tokens"), CutOff),
        (claude("model_context_window_exceeded"), CutOff),
        (claude("refusal"), Refused),
        (claude("pause_turn"), Paused),
        (claude("compaction"), Paused),
        (
            claude("schema_enforcement_failed"),
            other("schema_enforcement_failed"),
        ),
        (gemini("MAX_TOKENS"), CutOff),
        (gemini("SAFETY"), Refused),
        (
            gemini("MALFORMED_FUNCTION_CALL"),
            other("MALFORMED_FUNCTION_CALL"),
        ),
    ] {
        let reply = changed(format, pointer, &fields);
        assert_eq!(reply.finish, finish, "{fields}");
        let [call] = &reply.calls()[..] else {
            panic!("{fields}")
        };
        assert_eq!(
            (call.id(), call.arguments_text()),
            (Some("c1"), None),
            "{fields}"
        );
    }
}

#[test]
fn usage_counts_cached_and_reasoning_tokens_once() {
    let usages = [
        json!({"usage": {"prompt_tokens": 70, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 50}}}),
        json!({"usage": {"input_tokens": 70, "output_tokens": 30, "output_tokens_details": {"reasoning_tokens": 20}}}),
        json!({"usage": {"input_tokens": 10, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 50, "output_tokens": 30}}),
        json!({"usageMetadata": {"promptTokenCount": 60, "cachedContentTokenCount": 50, "toolUsePromptTokenCount": 10, "candidatesTokenCount": 10, "thoughtsTokenCount": 20}}),
    ];
    for (format, usage) in FORMATS.into_iter().zip(usages) {
        assert_eq!(
            changed(format, "", &usage).usage,
            Some(Usage::new(70, 30)),
            "{format:?}"
        );
    }
}

#[test]
fn a_compaction_is_charged_goes_back_and_is_not_the_end() {
    let content = json!([{"type": "compaction", "content": "So far", "signature": "opaque"}]);
    let iterations = json!([
        {"type": "compaction", "input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 50},
        {"type": "message", "input_tokens": 70, "output_tokens": 30},
    ]);
    let usage = json!({"input_tokens": 70, "output_tokens": 30, "iterations": iterations});
    let fields = json!({"stop_reason": "compaction", "content": content, "usage": usage});
    let reply = changed(Format::Anthropic, "", &fields);
    assert_eq!(reply.usage, Some(Usage::new(1070, 80)));
    assert_eq!(
        (&*reply.text, &reply.messages[0]["content"]),
        ("", &content)
    );
    assert!(!reply.is_final());
}

#[test]
fn commentary_goes_back_to_the_provider_but_is_not_the_answer() {
    let said = |phase, text| json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let items = json!([
        said("commentary", "Let me see."),
        said("novel", "Hm."),
        said("final_answer", "[2, 3]"),
    ]);
    let reply = changed(Format::Responses, "", &json!({"output": items}));
    assert_eq!((&*reply.text, json!(reply.messages)), ("[2, 3]", items));
}

#[test]
fn the_first_call_of_a_turn_for_gemini_always_has_a_signature() {
    let signatures =
        |messages: &[Value]| json!([0, 1].map(|at| &messages[0]["parts"][at]["thoughtSignature"]));
    let call = (json!(null), "find", json!({}));
    let (codec, mut body) = (
        codec(Format::Gemini),
        body(Format::Gemini, &[call.clone(), call]),
    );
    let unsigned = codec.read_reply(&body).unwrap();
    for messages in [codec.write_calls(&unsigned.calls()), unsigned.messages] {
        assert_eq!(
            signatures(&messages),
            json!(["skip_thought_signature_validator", null])
        );
    }
    body["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "opaque".into();
    let signed = codec.read_reply(&body).unwrap();
    assert_eq!(signatures(&signed.messages), json!(["opaque", null]));
}

#[test]
fn reasoning_goes_back_to_the_provider_but_is_not_text() {
    let items = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]},
    ]);
    let reply = changed(Format::Responses, "", &json!({"output": items}));
    assert_eq!((&*reply.text, json!(reply.messages)), ("Hi", items));

    let blocks = json!([
        {"type": "thinking", "thinking": "Hm", "signature": "opaque"},
        {"type": "server_tool_use", "id": "s", "name": "find", "input": {}},
        {"type": "text", "text": "Hi"},
    ]);
    let reply = changed(Format::Anthropic, "", &json!({"content": blocks}));
    assert_eq!(
        (&*reply.text, &reply.messages[0]["content"]),
        ("Hi", &blocks)
    );
    assert!(reply.is_final());

    let parts =
        json!([{"text": "Hm", "thought": true}, {"text": "Hi", "thoughtSignature": "opaque"}]);
    let reply = changed(
        Format::Gemini,
        "/candidates/0/content",
        &json!({"parts": parts}),
    );
    assert_eq!((&*reply.text, &reply.messages[0]["parts"]), ("Hi", &parts));
}

#[test]
fn empty_or_broken_arguments_reach_the_harness_but_not_the_next_request() {
    for format in [
        Format::ChatCompletions,
        Format::Responses,
        Format::Anthropic,
    ] {
        for text in ["", r#"{"ids":[1,2"#, "[1]"] {
            let body = body(format, &[(json!("c1"), "find", json!(text))]);
            let reply = codec(format).read_reply(&body).unwrap();
            assert_eq!(reply.calls()[0].arguments_text().unwrap(), text);
            let [Entry::Call(echoed)] = &read_all(&reply.messages)[..] else {
                panic!("{format:?}")
            };
            assert_eq!(echoed.arguments_text().unwrap(), "{}");
        }
    }
}

#[test]
fn ids_made_up_for_one_reply_differ_from_those_of_the_next() {
    let id = |reply_id: &str| {
        let mut body = body(Format::Anthropic, &[(json!(null), "find", json!({}))]);
        body["id"] = reply_id.into();
        let reply = codec(Format::Anthropic).read_reply(&body).unwrap();
        reply.calls()[0].id().unwrap().to_owned()
    };
    assert_ne!(id("msg_1"), id("msg_2"));
}

#[test]
fn a_call_in_a_namespace_is_not_taken_for_our_tool() {
    let reply = changed(Format::Responses, "/output/0", &json!({"namespace": "crm"}));
    assert_eq!(reply.calls()[0].name(), "crm.find");
}

#[test]
fn an_empty_turn_leaves_nothing_that_a_provider_refuses() {
    let echo = |format| {
        codec(format)
            .read_reply(&body(format, &[]))
            .unwrap()
            .messages
    };
    assert_eq!(
        echo(Format::ChatCompletions),
        [json!({"role": "assistant", "content": ""})]
    );
    assert!(echo(Format::Anthropic).is_empty() && echo(Format::Gemini).is_empty());
}

#[test]
fn a_blocked_prompt_is_a_refusal() {
    let body = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    assert_eq!(
        codec(Format::Gemini).read_reply(&body).unwrap().finish,
        Finish::Refused
    );
}

#[test]
fn a_body_that_is_no_reply_is_an_invalid_result_that_quotes_nothing() {
    for format in FORMATS {
        for body in [
            json!("secret"),
            json!({}),
            json!({"error": {"message": "secret"}, "output": []}),
        ] {
            let failure = Failure::from(codec(format).read_reply(&body).unwrap_err());
            assert_eq!(failure.code(), Code::InvalidResult);
            assert!(!format!("{failure:?}").contains("secret"));
        }
    }
}
