//! A second attempt at a read, sent while the first is still in flight.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::time::{Sleep, sleep};
use tower_classify::BoxError;
use tower_service::Service;

use crate::{Strategy, attempts::Attempts};

pub(crate) enum Hedge<F> {
    NotYet,
    InFlight(Pin<Box<F>>),
    /// Finished, or not to be sent.
    Over,
}

impl<F: Future> Hedge<F> {
    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self, Self::InFlight(_))
    }

    /// Sends the hedge when it is due, and gives its result. Stays pending if there is to be none.
    pub(crate) fn poll<S, P, Request>(
        &mut self,
        attempts: &mut Attempts<S, P, Request>,
        mut timer: Pin<&mut Option<Sleep>>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output>
    where
        S: Service<Request, Future = F> + Clone,
        S::Error: Into<BoxError>,
        P: Strategy<Request, S::Response>,
    {
        if let (Self::NotYet, Some(delay)) = (&self, attempts.hedge_after()) {
            if timer.is_none() {
                timer.set(Some(sleep(delay)));
            }
            if let Some(timer) = timer.as_pin_mut() {
                ready!(timer.poll(cx));
            }
            let hedge = ready!(attempts.poll_ready(cx))
                .ok()
                .and_then(|()| attempts.hedge());
            *self = hedge.map_or(Self::Over, |hedge| Self::InFlight(Box::pin(hedge)));
        }
        let Self::InFlight(hedge) = self else {
            return Poll::Pending;
        };
        let result = ready!(hedge.as_mut().poll(cx));
        *self = Self::Over;
        Poll::Ready(result)
    }
}
