use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};

use super::{Delta, Turn, feed::Feed};
use crate::Failure;

/// A model's turn, as it is written. [`Model::stream`](super::Model::stream) makes one.
///
/// The [`Text`](Delta::Text) since the last [`Restart`](Delta::Restart) adds up to the text of the
/// reply. The stream ends when the call succeeds or fails, and [`turn`](Self::turn) says which.
///
/// The call goes on only while this is polled, so nothing piles up for a slow consumer. Dropping it
/// ends the call, and charges what had come.
#[must_use = "the model is not asked unless this is polled"]
pub struct TurnStream {
    feed: Feed,
    call: Progress,
}

enum Progress {
    Running(BoxFuture<'static, Result<Turn, Failure>>),
    Ended(Result<Box<Turn>, Failure>),
}

impl TurnStream {
    pub(super) fn new(feed: Feed, call: BoxFuture<'static, Result<Turn, Failure>>) -> Self {
        let call = Progress::Running(call);
        Self { feed, call }
    }

    /// The next thing to show, or `None` once the call has ended. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Delta> {
        StreamExt::next(self).await
    }

    /// Waits for the call to end, past any deltas that are left, and gives its outcome.
    pub async fn turn(mut self) -> Result<Turn, Failure> {
        loop {
            if let Progress::Ended(outcome) = self.call {
                return outcome.map(|turn| *turn);
            }
            self.next().await;
        }
    }
}

impl Stream for TurnStream {
    type Item = Delta;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Delta>> {
        let Self { feed, call } = &mut *self;
        if let Some(delta) = feed.pop() {
            return Poll::Ready(Some(delta));
        }
        if let Progress::Running(running) = call {
            let Poll::Ready(outcome) = running.poll_unpin(cx) else {
                return feed.pop().map_or(Poll::Pending, |it| Poll::Ready(Some(it)));
            };
            *call = Progress::Ended(outcome.inspect(|turn| feed.complete(turn)).map(Box::new));
        }
        Poll::Ready(feed.pop())
    }
}

impl fmt::Debug for TurnStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnStream")
            .field("has_ended", &matches!(self.call, Progress::Ended(_)))
            .finish_non_exhaustive()
    }
}
