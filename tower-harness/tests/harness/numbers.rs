//! A number reaches the tool as it was written, or the call is refused.

use serde_json::{Value, json};
use tower_harness::{
    Code, ToolCall,
    format::{Codec, Format, Reply},
};

use crate::shop::{Shop, code, refund_policy};

const LONG: &str = r#"{"order":98765432109876543210}"#;

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[tokio::test(start_paused = true)]
async fn text_is_refused_only_for_a_number_that_would_change() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("auto", "")).await;
    for text in [LONG, r#"{"order":98765432109876543211}"#] {
        let refusal = run.call(ToolCall::from_text("refund", text)).await;
        assert!(refusal.text().contains("`order` would be rounded"));
        assert_eq!(code(refusal), Code::InvalidArguments);
    }
    assert_eq!(shop.requests("refund").len(), 0);

    let kept = [r#"{"order":6.02e23}"#, r#"{"order":18446744073709551615}"#];
    for text in kept {
        assert!(
            !run.call(ToolCall::from_text("refund", text))
                .await
                .is_error()
        );
    }
    assert_eq!(shop.effects("refund"), kept.map(parsed));
}

#[tokio::test(start_paused = true)]
async fn a_parsed_float_that_may_be_a_rounded_integer_reaches_only_a_read() {
    let shop = Shop::default();
    let search = "[tools.search]\neffect = 'read'\nrisk = 'auto'";
    let run = shop.run(&refund_policy("auto", search)).await;
    let refusal = run.call(ToolCall::new("refund", parsed(LONG))).await;
    assert_eq!(code(refusal), Code::InvalidArguments);
    assert_eq!(shop.requests("refund").len(), 0);
    assert!(
        !run.call(ToolCall::new("search", parsed(LONG)))
            .await
            .is_error()
    );
}

#[tokio::test(start_paused = true)]
async fn a_stored_reply_knows_whether_its_numbers_came_as_text() {
    let shop = Shop::default();
    let run = shop.run(&refund_policy("auto", "")).await;
    let call_in = |format, body: Value| {
        let reply = Codec::new(format, &[]).unwrap().read_reply(&body).unwrap();
        let stored: Reply = serde_json::from_value(json!(reply)).unwrap();
        stored.calls().remove(0)
    };

    let block = json!({ "type": "tool_use", "id": "a", "name": "refund", "input": parsed(LONG) });
    let anthropic = json!({ "role": "assistant", "content": [block], "stop_reason": "tool_use" });
    let part = json!({ "functionCall": { "name": "refund", "args": parsed(LONG) } });
    let content = json!({ "role": "model", "parts": [part] });
    let gemini = json!({ "candidates": [{ "content": content, "finishReason": "STOP" }] });
    for (format, body) in [(Format::Anthropic, anthropic), (Format::Gemini, gemini)] {
        let refusal = run.call(call_in(format, body)).await.text();
        assert!(refusal.contains("`order` is too large"), "{refusal}");
    }
    assert_eq!(shop.requests("refund").len(), 0);

    let function = json!({ "name": "refund", "arguments": r#"{"order":6.02e23}"# });
    let message =
        json!({ "role": "assistant", "tool_calls": [{ "id": "a", "function": function }] });
    let chat = json!({ "choices": [{ "message": message, "finish_reason": "tool_calls" }] });
    run.call(call_in(Format::ChatCompletions, chat)).await;
    assert_eq!(shop.effects("refund"), [json!({ "order": 6.02e23 })]);
}
