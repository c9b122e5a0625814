//! A streamed reply, from its bytes to a turn, beside the least that any reader does: parsing the
//! JSON of each event. The bytes come in pieces of one packet.

use std::{future::ready, hint::black_box};

use axum::body::Bytes;
use benches::{Comparison, work::repeat};
use futures_util::stream;
use serde_json::{Value, json};
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Policy,
    format::{Codec, Format},
    model::Model,
};

const PACKET: usize = 1400;

fn main() {
    for (size, count) in [("100", 100), ("10,000", 10_000)] {
        let text = chat(count, "word ");
        compare(&format!("{size} words"), Format::ChatCompletions, &text);
        let work = format!("a call's arguments in {size} pieces");
        compare(&work, Format::Anthropic, &anthropic_call(count));
    }
    let long = chat(1, &"word ".repeat(200_000));
    compare("one event of 1 MB", Format::ChatCompletions, &long);
}

fn compare(work: &str, format: Format, events: &[String]) {
    let wire: String = events
        .iter()
        .flat_map(|it| ["data: ", it, "\n\n"])
        .collect();
    let packets = wire.as_bytes().chunks(PACKET).map(Bytes::copy_from_slice);
    let packets: Vec<_> = packets.collect();
    let provider = service_fn(move |(): ()| {
        let body = stream::iter(packets.clone().into_iter().map(Ok::<_, Failure>));
        ready(Ok::<_, Failure>(body))
    });
    let model = Model::streaming("model", Codec::new(format, &[]).unwrap(), provider);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let harness = runtime.block_on(Harness::builder(Policy::new()).build());
    let (harness, mut runs) = (harness.unwrap(), 0..);

    let ours = repeat(|| {
        let _entered = runtime.enter();
        let run = harness.run(format!("run-{}", runs.next().unwrap()));
        let turn = runtime.spawn(model.stream(&run.unwrap(), ()).turn());
        runtime.block_on(turn).unwrap().unwrap()
    });
    let parse = |event: &String| drop(black_box(serde_json::from_str::<Value>(event).unwrap()));
    let bare = repeat(|| events.iter().for_each(parse));
    Comparison::new(format!("stream: {work}"), ours)
        .against("serde_json on each event", None, bare)
        .run();
}

fn chat(count: usize, text: &str) -> Vec<String> {
    let chunk = |delta: Value, finish: Value, usage: Value| {
        let chunk = json!({
            "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
            "object": "chat.completion.chunk",
            "created": 1_800_000_000,
            "model": "a-model",
            "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }],
            "usage": usage,
        });
        chunk.to_string()
    };
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": count });
    let mut events = vec![chunk(json!({ "content": text }), Value::Null, Value::Null); count];
    events.push(chunk(json!({}), "stop".into(), usage));
    events
}

fn anthropic_call(count: usize) -> Vec<String> {
    let piece = |text: &str| {
        let delta = json!({ "type": "input_json_delta", "partial_json": text });
        json!({ "type": "content_block_delta", "index": 0, "delta": delta })
    };
    let block = json!({ "type": "tool_use", "id": "call-1", "name": "save", "input": {} });
    let mut events = vec![
        json!({ "type": "message_start", "message": { "type": "message", "content": [] } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        piece(r#"{"text":""#),
    ];
    events.extend(vec![piece("word "); count]);
    events.extend([
        piece(r#""}"#),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }),
        json!({ "type": "message_stop" }),
    ]);
    events.iter().map(Value::to_string).collect()
}
