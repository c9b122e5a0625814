use std::{
    future::poll_fn,
    mem,
    pin::pin,
    sync::{Mutex, PoisonError},
    task::Poll,
};

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::Next;
use tokio::{sync::oneshot, time::Instant};
use tower_classify::Failure;
use tracing::{Instrument, Span};

type Outcome = Result<Response, Failure>;

/// A request that has come through the stack, with the deadline and the span that it had there.
pub(super) struct Attempt {
    request: Request,
    deadline: Option<Instant>,
    span: Span,
    reply: oneshot::Sender<Outcome>,
}

impl Attempt {
    pub(super) fn new(request: Request) -> (Self, oneshot::Receiver<Outcome>) {
        let (reply, outcome) = oneshot::channel();
        let attempt = Self {
            request,
            deadline: tower_deadline::current(),
            span: Span::current(),
            reply,
        };
        (attempt, outcome)
    }

    /// Sends it through the rest of the middleware, unless the stack gives it up first.
    pub(super) async fn run(mut self, next: Next<'_>, shared: &Mutex<SharedExtensions<'_>>) {
        let mut extensions = AttemptExtensions::new(shared);
        let outcome = {
            let send = async { next.run(self.request, &mut extensions.own).await };
            let send = async {
                match self.deadline {
                    Some(deadline) => tower_deadline::scope(deadline, send).await,
                    None => send.await,
                }
            };
            let mut send = pin!(send.instrument(self.span));
            let unless_given_up = poll_fn(|cx| match self.reply.poll_closed(cx) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => send.as_mut().poll(cx).map(Some),
            });
            unless_given_up.await
        };
        if let Some(outcome) = outcome {
            extensions.is_answered = true;
            let _ = self.reply.send(outcome.map_err(Failure::from));
        }
    }
}

/// The extensions of a call. Hedged attempts overlap, so each works on a copy and puts that back.
pub(super) struct SharedExtensions<'a> {
    extensions: &'a mut Extensions,
    version: usize,
}

impl<'a> SharedExtensions<'a> {
    pub(super) fn new(extensions: &'a mut Extensions) -> Self {
        Self {
            extensions,
            version: 0,
        }
    }
}

struct AttemptExtensions<'a, 'b> {
    own: Extensions,
    copied_at: usize,
    is_answered: bool,
    shared: &'a Mutex<SharedExtensions<'b>>,
}

impl<'a, 'b> AttemptExtensions<'a, 'b> {
    fn new(shared: &'a Mutex<SharedExtensions<'b>>) -> Self {
        let current = shared.lock().unwrap_or_else(PoisonError::into_inner);
        Self {
            own: current.extensions.clone(),
            copied_at: current.version,
            is_answered: false,
            shared,
        }
    }
}

impl Drop for AttemptExtensions<'_, '_> {
    fn drop(&mut self) {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        // An attempt that lost to another must not undo what the winner left.
        if self.is_answered || shared.version == self.copied_at {
            *shared.extensions = mem::take(&mut self.own);
            shared.version += 1;
        }
    }
}
