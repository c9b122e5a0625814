//! The bytes that a streaming model answers with.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream, stream::BoxStream};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use tower::BoxError;

use crate::{Code, Failure};

pub(super) type Body = BoxStream<'static, Result<Bytes, Failure>>;

/// The data of each server-sent event.
pub(super) type Events = BoxStream<'static, Result<String, Failure>>;

pub(super) enum Content {
    Events(Events),
    /// Some servers answer a request for a stream with an error or a whole reply, under status 200.
    Json(Value),
}

impl Content {
    /// Reads until it is clear what the body holds, and never past `limit` bytes.
    pub(super) async fn of(body: Body, limit: usize) -> Result<Self, Failure> {
        let mut body = limited(body, limit).fuse();
        let mut head = Vec::new();
        while head.is_empty()
            && let Some(chunk) = body.try_next().await?
        {
            head.extend_from_slice(chunk.trim_ascii_start());
        }
        if let [b'{' | b'[', ..] = head[..] {
            while let Some(chunk) = body.try_next().await? {
                head.extend_from_slice(&chunk);
            }
            return (serde_json::from_slice(&head).map(Self::Json)).map_err(not_events);
        }
        let body = stream::once(ready(Ok(Bytes::from(head)))).chain(body);
        let events = SseStream::from_bytes_stream(body.boxed());
        Ok(Self::Events(events.map(data_of).boxed()))
    }
}

/// The limit comes before the parser, which holds a line for as long as it goes on.
fn limited(body: Body, limit: usize) -> Body {
    let mut received = 0_usize;
    body.map(move |chunk| {
        let chunk = chunk?;
        received = received.saturating_add(chunk.len());
        if received > limit {
            let message =
                format!("the model's stream is longer than `model.max_stream_bytes` ({limit})");
            return Err(Failure::new(Code::InvalidResult, message).without_retries());
        }
        Ok(chunk)
    })
    .boxed()
}

fn data_of(event: Result<Sse, sse_stream::Error>) -> Result<String, Failure> {
    match event {
        // Its data need not be JSON.
        Ok(event) if event.event.as_deref() == Some("ping") => Ok(String::new()),
        Ok(event) => Ok(event.data.unwrap_or_default()),
        Err(sse_stream::Error::Body(error)) => Err(Failure::from_error(error)),
        Err(error) => Err(not_events(error)),
    }
}

fn not_events(error: impl Into<BoxError>) -> Failure {
    let message = "the model's reply is not a stream of server-sent events";
    Failure::new(Code::InvalidResult, message).with_source(error)
}
