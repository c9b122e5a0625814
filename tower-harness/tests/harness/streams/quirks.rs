//! Servers that speak Chat Completions only roughly.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;
use tower_harness::{
    Code,
    format::{Finish, Format::ChatCompletions},
};

use super::{BUDGET, body, charged, once, run, scripted, watch, wire::Script};

fn said(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}]})
}

fn call(piece: Value) -> Value {
    json!({"choices": [{"delta": {"tool_calls": [piece]}}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"finish_reason": reason}]})
}

fn counted(mut chunk: Value, input: u64) -> Value {
    chunk["usage"] = json!({"prompt_tokens": input, "completion_tokens": 0});
    chunk
}

#[tokio::test(start_paused = true)]
async fn a_finish_reason_ends_a_reply_unless_a_budget_needs_the_usage() {
    for last in [finish("stop"), counted(finish("stop"), 0)] {
        let events = [said("a"), last];
        let (_, turn) = once(ChatCompletions, body(&events)).await;
        assert_eq!(turn.unwrap().reply.text, "a");

        let model = scripted("m", ChatCompletions, [body(&events)]).0;
        let failure = watch(&model, &run(BUDGET).await).await.1.unwrap_err();
        assert_eq!(failure.code(), Code::InvalidResult);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_no_usage_is_charged_the_estimate() {
    let events = [said("12345678"), finish("stop"), json!("[DONE]")];
    let (model, _) = scripted("m", ChatCompletions, [body(&events)]);
    let run = run(BUDGET).await;
    let failure = watch(&model, &run).await.1.unwrap_err();
    assert_eq!((failure.code(), charged(&run)), (Code::BudgetExceeded, 4));
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_stays_open_after_the_last_event_loses_nothing() {
    for (timeout, waited) in [("2m", 60_000), ("1s", 500)] {
        let events = body(&[said("a"), counted(finish("stop"), 7)]);
        let open = events.chain(stream::pending()).boxed();
        let run = run(&format!("{BUDGET}\nmodel.timeout = '{timeout}'")).await;
        let start = Instant::now();
        let (_, turn) = watch(&scripted("m", ChatCompletions, [open]).0, &run).await;
        assert_eq!(turn.unwrap().reply.text, "a");
        assert_eq!(start.elapsed(), Duration::from_millis(waited));
        assert_eq!(charged(&run), 7);
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_stop_does_not_hide_the_token_limit() {
    let begun = call(json!({"id": "a", "function": {"name": "find"}}));
    let events = [begun, finish("length"), counted(finish("stop"), 7)];
    let reply = once(ChatCompletions, body(&events)).await.1.unwrap().reply;
    assert_eq!(reply.finish, Finish::CutOff);
    assert_eq!(reply.calls()[0].arguments_text(), None);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_begins_after_a_finish_reason_and_is_cut_does_not_run() {
    let begun = call(json!({"id": "a", "function": {"name": "find"}}));
    let events = [said("a"), counted(finish("stop"), 7), begun];
    once(ChatCompletions, body(&events)).await.1.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn arguments_find_their_call_by_its_id_or_else_as_the_latest() {
    let named = |index: Value, id| json!({"index": index, "id": id, "function": {"name": "find"}});
    let rest = |id: Value, q: u32| json!({"id": id, "function": {"arguments": json!({"q": q}).to_string()}});
    let none = || Value::Null;
    for pieces in [
        [
            named(none(), "a"),
            named(none(), "b"),
            rest("a".into(), 1),
            rest("b".into(), 2),
        ],
        [
            named(0.into(), "a"),
            rest(none(), 1),
            named(1.into(), "b"),
            rest(none(), 2),
        ],
    ] {
        let mut events = Vec::from(pieces.map(call));
        events.extend([finish("tool_calls"), json!("[DONE]")]);
        let reply = once(ChatCompletions, body(&events)).await.1.unwrap().reply;
        let arguments = reply.calls().into_iter().flat_map(|it| it.arguments_text());
        assert_eq!(Vec::from_iter(arguments), [r#"{"q":1}"#, r#"{"q":2}"#]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_ping_need_not_be_json() {
    let ping = stream::iter([Ok(b"event: ping\ndata: 12:00\n\n".to_vec())]);
    let events = body(&Script::saying(&["a"]).write(ChatCompletions).1);
    let (_, turn) = once(ChatCompletions, ping.chain(events).boxed()).await;
    assert_eq!(turn.unwrap().reply.text, "a");
}
