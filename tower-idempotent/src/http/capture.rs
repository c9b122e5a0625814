//! Reading bodies ahead.

use std::{future::poll_fn, pin::pin, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Response, header};
use http_body::Body;
use tower_classify::http::Buffered;

use super::stored::Stored;
use crate::wait::at_most;

/// How long a response of a stated length may take to arrive.
const KNOWN_LENGTH_WAIT: Duration = Duration::from_secs(10);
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
pub(super) async fn capture<B>(response: Response<B>, limit: usize) -> Stored<B>
where
    B: Body<Data = Bytes> + Unpin,
{
    let wait = match response.body().size_hint().exact() {
        Some(_) => KNOWN_LENGTH_WAIT,
        None if is_event_stream(response.headers()) => Duration::ZERO,
        None => STREAM_WAIT,
    };
    let mut response = response.map(Buffered::new);
    read_ahead(response.body_mut(), limit, wait).await;
    Stored(response)
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let media_type = headers.get(header::CONTENT_TYPE);
    media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
}
