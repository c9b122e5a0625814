//! Streamed model calls, from the bytes on the wire to what the consumer sees.

mod attempts;
mod formats;
mod properties;
mod quirks;
#[cfg(feature = "mcp")]
mod sockets;
mod wire;

use std::{
    collections::VecDeque,
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::{StreamExt, stream, stream::BoxStream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::service_fn;
use tower_harness::{
    Failure, Harness, Run, ToolDefinition,
    format::{Codec, Format},
    model::{Delta, Model, Turn},
};

type Body = BoxStream<'static, Result<Vec<u8>, Failure>>;

fn codec(format: Format) -> Codec {
    let tools = ["find", "shop.pay"].map(|it| ToolDefinition::new(it, "", json!({})));
    Codec::new(format, &tools).unwrap()
}

/// A provider that answers with these bodies in turn, and the count of the requests that reached it.
fn scripted(
    name: &str,
    format: Format,
    script: impl IntoIterator<Item = Body>,
) -> (Model<String>, impl Fn() -> usize + 'static) {
    let script = Arc::new(Mutex::new(VecDeque::from_iter(script)));
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let provider = service_fn(move |_: String| {
        asked.fetch_add(1, Relaxed);
        let body = script.lock().pop_front().expect("a request too many");
        ready(Ok::<_, Failure>(body))
    });
    let model = Model::streaming(name, codec(format), provider);
    (model, move || count.load(Relaxed))
}

/// A string stands for itself, as `[DONE]` does.
fn event(data: &Value) -> String {
    match (data.as_str(), data["type"].as_str()) {
        (Some(data), _) => format!("data: {data}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {data}\n\n"),
        _ => format!("data: {data}\r\n\r\n"),
    }
}

fn body(events: &[Value]) -> Body {
    let chunks: Vec<_> = events.iter().map(|it| Ok(event(it).into())).collect();
    stream::iter(chunks).boxed()
}

async fn run(policy: &str) -> Run {
    let harness = Harness::builder(policy.parse().unwrap()).build().await;
    harness.unwrap().run("r").unwrap()
}

const BUDGET: &str = "run.max_tokens = 10000\nmodel.max_attempts = 1";

/// The tokens that a run under [`BUDGET`] has been charged, going by what it has left.
fn charged(run: &Run) -> u64 {
    let left = (0..10_000).take_while(|_| run.admit().map(|()| run.charge(1, 0.0)).is_ok());
    10_000 - left.count() as u64
}

/// All that the consumer is given.
async fn watch(model: &Model<String>, run: &Run) -> (Vec<Delta>, Result<Turn, Failure>) {
    let mut stream = model.stream(run, "ask".to_owned());
    let deltas = stream.by_ref().collect().await;
    (deltas, stream.turn().await)
}

/// What comes of one attempt that gets this body.
async fn once(format: Format, body: Body) -> (Vec<Delta>, Result<Turn, Failure>) {
    let run = run("model.max_attempts = 1").await;
    watch(&scripted("m", format, [body]).0, &run).await
}

fn text(text: &str) -> Delta {
    Delta::Text(text.into())
}

fn restart(model: &str) -> Delta {
    let model = model.into();
    Delta::Restart { model }
}
