//! Reading bodies ahead.

use std::{future::poll_fn, pin::pin, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Response, header};
use http_body::Body;
use tower_classify::http::Buffered;

use super::stored::Stored;
use crate::{body::Json, wait::at_most};

/// How long a response that is known to have an end may take to arrive.
const DOCUMENT_WAIT: Duration = Duration::from_secs(10);
/// How long any other is held back before it counts as a stream.
const STREAM_WAIT: Duration = Duration::from_millis(250);

/// Reads until the body ends or is past `limit`. Gives `None` if that takes longer than `wait`.
pub(super) async fn read_ahead<B>(
    body: &mut Buffered<B>,
    limit: usize,
    wait: Duration,
) -> Option<()>
where
    B: Body<Data = Bytes> + Unpin,
{
    if body.size_hint().lower() > limit as u64 {
        return Some(());
    }
    at_most(wait, pin!(poll_fn(|cx| body.poll_fill(cx, limit)))).await
}

/// Reads a response's body, unless it is too large or a stream. Its reader gets all of it anyway.
pub(super) async fn capture<B>(response: &mut Response<Buffered<B>>, limit: usize)
where
    B: Body<Data = Bytes> + Unpin,
{
    let wait = match response.body().size_hint().exact() {
        Some(_) => DOCUMENT_WAIT,
        None => wait_for(response.headers()),
    };
    read_ahead(response.body_mut(), limit, wait).await;
}

/// The response, and what is stored of it, if it can be stored.
pub(super) async fn keep<B>(
    mut response: Response<Buffered<B>>,
    limit: usize,
) -> (Response<Buffered<B>>, Option<Json>)
where
    B: Body<Data = Bytes> + Unpin,
{
    capture(&mut response, limit).await;
    let stored = Stored(response);
    let json = stored.to_json();
    (stored.0, json)
}

/// How long to wait for a body that does not know its length, such as a chunked or proxied one.
fn wait_for(headers: &HeaderMap) -> Duration {
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    let media_type = content_type
        .and_then(|it| it.split(';').next())
        .unwrap_or_default();
    let media_type = media_type.trim().to_ascii_lowercase();
    // Part of a JSON or XML document is of no use, so holding it back costs its reader nothing.
    match media_type.rsplit(['/', '+']).next() {
        Some("event-stream") => Duration::ZERO,
        Some("json" | "xml") => DOCUMENT_WAIT,
        _ if headers.contains_key(header::CONTENT_LENGTH) => DOCUMENT_WAIT,
        _ => STREAM_WAIT,
    }
}
