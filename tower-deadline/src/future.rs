use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure, ToolName};

use crate::{
    alarm::{self, Alarm},
    ambient::Ambient,
    moment::Moment,
    timeout,
};

pin_project! {
    /// The future of [`Deadline`](crate::Deadline).
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        // `None` if the request was not sent.
        #[pin]
        call: Option<F>,
        // What this layer alone allows.
        own: Moment,
        // The sooner of that and the caller's deadline, which binds wherever the future is polled.
        deadline: Moment,
        name: ToolName,
        polled: bool,
        #[pin]
        alarm: Alarm,
    }
}

impl<F> ResponseFuture<F> {
    pub(crate) fn new(call: Option<F>, own: Moment, deadline: Moment, name: &ToolName) -> Self {
        Self {
            call,
            own,
            deadline,
            name: name.clone(),
            polled: false,
            alarm: Alarm::default(),
        }
    }
}

impl<F, T, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Failure>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_renewing(cx, || None)
    }
}

impl<F, T, E> ResponseFuture<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    /// Once the call has been polled, `renew` may give new values of `own` and `deadline`.
    #[inline]
    pub(crate) fn poll_renewing(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        renew: impl FnOnce() -> Option<(Moment, Moment)>,
    ) -> Poll<Result<T, Failure>> {
        let mut this = self.project();
        let Some(mut call) = this.call.as_mut().as_pin_mut() else {
            return Poll::Ready(Err(timeout::not_sent(this.name)));
        };
        let outer = Ambient::get();
        let mut ambient = outer.tightened(*this.deadline);
        let _entered = ambient.enforced().enter();

        let (poll, wake_at) = alarm::collect(cx, |cx| call.as_mut().poll(cx));
        if let Poll::Ready(result) = poll {
            return Poll::Ready(result.map_err(Failure::from_error));
        }

        if let Some(renewed) = renew() {
            (*this.own, *this.deadline) = renewed;
            ambient = outer.tightened(*this.deadline);
        }

        // A parent's deadline is left to the parent, so that a breaker in between sees a caller
        // who left, and not a service that timed out.
        let due = if ambient.enforced {
            *this.own
        } else {
            ambient.deadline
        };
        // The first poll spares the clock: if the time is up already, the alarm brings a second.
        if !mem::replace(this.polled, true) || !due.has_passed() {
            this.alarm.set(due.min(wake_at), cx);
            return Poll::Pending;
        }

        // The deadline may have passed since that poll. After this one, whoever was waiting to send
        // has seen it pass too, and has had the chance to say so.
        if let Poll::Ready(result) = call.poll(cx) {
            return Poll::Ready(result.map_err(Failure::from_error));
        }
        let failure = timeout::cut_off(this.call, "no answer came in time", this.name);
        Poll::Ready(Err(failure))
    }
}
