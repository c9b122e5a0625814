use std::{
    fmt, io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure, ToolName};

use super::limits::Protocol;
use crate::{alarm::Alarm, ambient::Ambient, moment::Moment, timeout::cut_off};

/// What a layer asks of a body, besides the call's deadline.
#[derive(Clone, Debug)]
pub(super) struct BodyLimits {
    pub(super) idle: Option<Duration>,
    pub(super) protocol: Protocol,
    pub(super) name: ToolName,
}

pin_project! {
    /// A response's body that ends at its call's deadline.
    pub struct DeadlineBody<B> {
        // `None` once it has ended or was dropped.
        #[pin]
        inner: Option<B>,
        deadline: Moment,
        // Counted from when the reader began to wait, so that a slow reader is not an idle server.
        idle_until: Moment,
        limits: BodyLimits,
        alarm: Option<Pin<Box<Alarm>>>,
    }
}

impl<B> DeadlineBody<B> {
    pub(super) fn new(inner: B, deadline: Moment, limits: BodyLimits) -> Self {
        Self {
            inner: Some(inner),
            deadline,
            idle_until: Moment::NEVER,
            limits,
            alarm: None,
        }
    }
}

/// An empty body, with which tower-http's timeout and CORS layers make responses of their own.
impl<B> Default for DeadlineBody<B> {
    fn default() -> Self {
        Self {
            inner: None,
            deadline: Moment::NEVER,
            idle_until: Moment::NEVER,
            limits: BodyLimits {
                idle: None,
                protocol: Protocol::Http,
                name: ToolName::default(),
            },
            alarm: None,
        }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for DeadlineBody<B> {
    type Data = B::Data;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, Failure>>> {
        let mut this = self.project();
        let Some(inner) = this.inner.as_mut().as_pin_mut() else {
            return Poll::Ready(None);
        };

        // The clock goes first, or a stream that always has more would never end.
        let message = if this.deadline.has_passed() && !inner.is_end_stream() {
            "the answer did not end in time"
        } else {
            let poll = {
                // A server's stream makes its items here, and may make calls to do so.
                let _entered = Ambient::get().tightened(*this.deadline).enter();
                inner.poll_frame(cx)
            };
            if let Poll::Ready(frame) = poll {
                *this.idle_until = Moment::NEVER;
                if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) {
                    this.inner.set(None);
                }
                return Poll::Ready(frame.map(|frame| frame.map_err(Failure::from_error)));
            }
            if let (Moment::NEVER, Some(idle)) = (*this.idle_until, this.limits.idle) {
                *this.idle_until = Moment::now().plus(idle);
            }
            if !this.idle_until.has_passed() {
                let at = Moment::min(*this.deadline, *this.idle_until);
                if at != Moment::NEVER {
                    let alarm = this.alarm.get_or_insert_with(|| Box::pin(Alarm::default()));
                    alarm.as_mut().set(at, cx);
                }
                return Poll::Pending;
            }
            "the answer began, and then went silent"
        };

        let failure = cut_off(this.inner, message, &this.limits.name);
        Poll::Ready(Some(expiry(failure, this.limits.protocol)))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let ended = || SizeHint::with_exact(0);
        self.inner.as_ref().map_or_else(ended, B::size_hint)
    }
}

/// The last thing that a body yields when its time is up.
fn expiry<D>(failure: Failure, protocol: Protocol) -> Result<Frame<D>, Failure> {
    match protocol {
        // With this source, reqwest's `is_timeout` knows it too.
        Protocol::Http => Err(failure.with_source(io::Error::from(io::ErrorKind::TimedOut))),
        // An error would reach the client as a reset stream, and not as DEADLINE_EXCEEDED.
        #[cfg(feature = "grpc")]
        Protocol::Grpc => {
            let mut status = tower_classify::grpc::response(&failure).into_parts().0;
            status.headers.remove(http::header::CONTENT_TYPE);
            Ok(Frame::trailers(status.headers))
        }
    }
}

impl<B> fmt::Debug for DeadlineBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadlineBody")
            .field("deadline", &self.deadline)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
