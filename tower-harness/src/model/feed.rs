//! The way from a call's attempts to its consumer.

use std::{collections::VecDeque, mem, sync::Arc};

use parking_lot::Mutex;

use super::{Delta, Turn};
use crate::progress;

/// The deltas that a consumer has yet to take. The default has no consumer, and keeps nothing.
#[derive(Clone, Default)]
pub(super) struct Feed(Option<Arc<Mutex<Queue>>>);

#[derive(Default)]
struct Queue {
    deltas: VecDeque<Delta>,
    has_begun: bool,
    /// The text and the number of calls that have been queued since the last restart.
    text: String,
    calls: usize,
}

impl Feed {
    pub(super) fn open() -> Self {
        Self(Some(Arc::default()))
    }

    /// Notes that an attempt begins.
    pub(super) fn begin(&self, model: &str) {
        self.with(|queue| {
            if mem::replace(&mut queue.has_begun, true) {
                queue.restart(model);
            }
        });
    }

    pub(super) fn push(&self, delta: Delta) {
        self.with(|queue| queue.push(delta));
    }

    /// Adds what the consumer has not seen of the turn: all of it, if it was replayed or came whole.
    pub(super) fn complete(&self, turn: &Turn) {
        let (text, calls) = (&turn.reply.text, turn.reply.calls());
        self.with(|queue| {
            // A provider may take back a block that it has begun.
            if !text.starts_with(&queue.text) || calls.len() < queue.calls {
                queue.restart(&turn.model);
            }
            queue.push(Delta::Text(text[queue.text.len()..].to_owned()));
            for (index, call) in calls.iter().enumerate().skip(queue.calls) {
                let name = call.name().to_owned();
                let text = call.arguments_text().unwrap_or_default();
                queue.push(Delta::Call { index, name });
                queue.push(Delta::Arguments { index, text });
            }
        });
    }

    pub(super) fn has_deltas(&self) -> bool {
        (self.0.as_ref()).is_some_and(|queue| !queue.lock().deltas.is_empty())
    }

    pub(super) fn pop(&self) -> Option<Delta> {
        self.0.as_ref()?.lock().deltas.pop_front()
    }

    fn with(&self, change: impl FnOnce(&mut Queue)) {
        if let Some(queue) = &self.0 {
            change(&mut queue.lock());
        }
    }
}

/// Lets the consumer take the deltas before the attempt goes on. Its time is not the model's silence.
pub(super) async fn hand_over() {
    progress();
    tokio::task::yield_now().await;
    progress();
}

impl Queue {
    fn push(&mut self, delta: Delta) {
        match &delta {
            delta if delta.is_empty() => return,
            Delta::Text(text) => self.text.push_str(text),
            Delta::Call { .. } => self.calls += 1,
            _ => {}
        }
        self.deltas.push_back(delta);
    }

    fn restart(&mut self, model: &str) {
        let model = model.to_owned();
        (self.text, self.calls) = (String::new(), 0);
        self.deltas.push_back(Delta::Restart { model });
    }
}
