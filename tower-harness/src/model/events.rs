//! One streamed attempt: from the bytes of server-sent events to a reply.

use std::{
    error::Error,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use serde::Serialize;
use sse_stream::SseStream;
use tower::Service;
use tower_classify::ErrorEvent;

use super::{
    meter::{self, Meter},
    stack::Attempt,
};
use crate::{
    Code, Failure,
    format::{Assembler, Codec, Reply},
    progress,
};

type Body = BoxStream<'static, Result<Bytes, Failure>>;

/// Makes one call of a request and its whole stream, so that the layers above need not know of
/// streams: to them, one that breaks off is an attempt that failed.
#[derive(Clone)]
pub(super) struct ReadEvents<S> {
    pub(super) inner: S,
    pub(super) codec: Codec,
}

impl<S, Req: Serialize> Service<(Req, Attempt)> for ReadEvents<S>
where
    S: Service<Req, Response = Body, Error = Failure, Future: Send + 'static>,
{
    type Response = Reply;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Reply, Failure>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, (request, attempt): (Req, Attempt)) -> Self::Future {
        let (sent, codec) = (meter::size_of_request(&request), self.codec.clone());
        let body = self.inner.call(request);
        async move { read(body.await?, codec, sent, attempt).await }.boxed()
    }
}

/// Reads the answer to a request of `sent` bytes, and passes its deltas on.
async fn read(
    body: Body,
    codec: Codec,
    sent: usize,
    Attempt { meter, feed }: Attempt,
) -> Result<Reply, Failure> {
    let limit = meter.run.harness().policy().model.max_stream_bytes;
    let mut events = SseStream::from_bytes_stream(limited(body, limit)).boxed();
    let mut open = OpenStream {
        assembler: Assembler::new(codec),
        meter: Some(meter),
        sent,
        written: 0,
    };
    while !open.assembler.is_closed()
        && let Some(event) = events.next().await
    {
        let data = event.map_err(failure_of)?.data.unwrap_or_default();
        let pushed = open.assembler.push(&data);
        let Some(deltas) = pushed.inspect_err(|failure| open.waive_if_refused(failure))? else {
            continue;
        };
        for delta in deltas {
            open.written += delta.written().len();
            feed.push(delta);
        }
        // The consumer takes the deltas before this goes on. Its time is not the model's silence.
        progress();
        tokio::task::yield_now().await;
        progress();
    }
    let reply = open.assembler.finish()?;
    // The stack charges a reply.
    open.meter = None;
    Ok(reply)
}

/// A stream that the provider bills for, however it ends. A timeout and a consumer who leaves both
/// drop it, so that is where it is charged.
struct OpenStream {
    assembler: Assembler,
    /// `None` once nothing is owed.
    meter: Option<Meter>,
    sent: usize,
    written: usize,
}

impl OpenStream {
    /// An error before any output or usage is a refusal, as free as one that comes with a status.
    fn waive_if_refused(&mut self, failure: &Failure) {
        let is_providers = failure.source().is_some_and(|it| it.is::<ErrorEvent>());
        if is_providers && self.written == 0 && self.assembler.usage().is_none() {
            self.meter = None;
        }
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        if let Some(meter) = &self.meter {
            meter.charge_unfinished(self.assembler.usage(), self.sent, self.written);
        }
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

fn failure_of(error: sse_stream::Error) -> Failure {
    match error {
        sse_stream::Error::Body(error) => Failure::from_error(error),
        error => {
            let message = "the model's reply is not a stream of server-sent events";
            Failure::new(Code::InvalidResult, message).with_source(error)
        }
    }
}
