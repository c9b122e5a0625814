//! One streamed attempt: from the bytes of server-sent events to a reply.

use std::{
    error::Error,
    sync::atomic::Ordering::Relaxed,
    task::{Context, Poll},
};

use futures_util::{FutureExt, TryStreamExt, future::BoxFuture};
use serde::Serialize;
use tokio::time::timeout;
use tower::Service;
use tower_classify::ErrorEvent;

use super::{
    Delta,
    body::{Body, Content, Events},
    feed,
    meter::{self, Meter},
    stack::Attempt,
};
use crate::{
    Failure,
    format::{Assembler, Codec, Reply},
};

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
async fn read(body: Body, codec: Codec, sent: usize, attempt: Attempt) -> Result<Reply, Failure> {
    let mut open = OpenStream {
        assembler: Assembler::new(codec),
        meter: Some(attempt.meter.clone()),
        sent,
        written: 0,
    };
    let limit = attempt.meter.run.harness().policy().model.max_stream_bytes;
    let reply = match Content::of(body, limit).await? {
        Content::Events(events) => open.follow(events, &attempt).await,
        Content::Json(body) => {
            (open.assembler.read_whole(&body)).inspect(|reply| open.written = reply.text.len())
        }
    };
    let reply = reply.inspect_err(|failure| open.waive_if_refused(failure))?;
    // The stack charges the usage that a reply reports.
    open.meter.take_if(|_| reply.usage.is_some());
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
    async fn follow(&mut self, mut events: Events, attempt: &Attempt) -> Result<Reply, Failure> {
        // Only a whole reply stops waiting before the attempt's timeout would discard it.
        let grace = attempt.meter.run.harness().policy().model.timeout / 2;
        loop {
            let deltas = match self.assembler.is_whole() {
                true => (timeout(grace, self.next(&mut events)).await).unwrap_or(Ok(None)),
                false => self.next(&mut events).await,
            };
            let Some(deltas) = deltas? else {
                return self.assembler.finish(attempt.meter.needs_usage());
            };
            for delta in deltas {
                self.written += delta.written().len();
                attempt.feed.push(delta);
            }
            attempt.has_events.store(true, Relaxed);
            feed::hand_over().await;
        }
    }

    /// The deltas of the next event that is not a ping, or `None` at the end.
    async fn next(&mut self, events: &mut Events) -> Result<Option<Vec<Delta>>, Failure> {
        while !self.assembler.is_closed() {
            let data = match events.try_next().await {
                Ok(Some(data)) => data,
                Err(failure) if !self.assembler.is_whole() => return Err(failure),
                _ => break,
            };
            if let Some(deltas) = self.assembler.push(&data)? {
                return Ok(Some(deltas));
            }
        }
        Ok(None)
    }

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
