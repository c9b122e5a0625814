//! A stand-in for a model, whose streams break as real ones do.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    response::{
        IntoResponse,
        sse::{Event, Sse},
    },
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

enum End {
    Reason(&'static str),
    Disconnect,
    Overloaded,
}

/// The text, the refund's amount and the end of each reply.
const SCRIPT: [(&str, Option<u32>, End); 4] = [
    ("I will refund that.", Some(25), End::Disconnect),
    ("Refunding it now.", Some(2500), End::Reason("tool_calls")),
    ("I have ref", None, End::Overloaded),
    ("I have refunded $25.00.", None, End::Reason("stop")),
];

static REQUESTS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn model() -> Router {
    Router::new().route("/chat/completions", post(complete))
}

async fn complete() -> impl IntoResponse {
    let (text, cents, end) = &SCRIPT[REQUESTS.fetch_add(1, Relaxed).min(SCRIPT.len() - 1)];
    let words = text.split_inclusive(' ');
    let mut events: Vec<_> = words.map(|it| delta(json!({"content": it}))).collect();
    if let Some(cents) = cents {
        let start = json!({"name": "issue_refund", "arguments": r#"{"order": 7, "#});
        let rest = json!({"arguments": format!(r#""cents": {cents}}}"#)});
        events.extend([
            delta(json!({"tool_calls": [{"index": 0, "id": "call_1", "function": start}]})),
            delta(json!({"tool_calls": [{"index": 0, "function": rest}]})),
        ]);
    }
    match end {
        End::Disconnect => events.push(Err(io::ErrorKind::ConnectionReset.into())),
        End::Overloaded => events.push(data(json!({"error": {"code": "server_is_overloaded"}}))),
        End::Reason(reason) => events.extend([
            data(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})),
            data(json!({"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 30}})),
            data("[DONE]"),
        ]),
    }
    Sse::new(stream::iter(events).then(async |event| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        event
    }))
}

fn delta(delta: Value) -> io::Result<Event> {
    data(json!({"choices": [{"index": 0, "delta": delta}]}))
}

fn data(data: impl ToString) -> io::Result<Event> {
    Ok(Event::default().data(data.to_string()))
}
