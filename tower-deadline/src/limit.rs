use std::time::Duration;

use tokio::time::Instant;

use crate::moment::{Moment, Nanos};

/// Reads a deadline from a request. Closures implement it, and `()` finds none.
pub trait RequestDeadline<Request> {
    /// The instant by which `request` must be answered, if it has one.
    fn deadline(&self, request: &Request) -> Option<Instant>;

    /// The time that `request` gets in place of the layer's limit, if it has a limit of its own.
    fn limit(&self, _request: &Request) -> Option<Duration> {
        None
    }
}

impl<Request> RequestDeadline<Request> for () {
    fn deadline(&self, _: &Request) -> Option<Instant> {
        None
    }
}

impl<Request, F: Fn(&Request) -> Option<Instant>> RequestDeadline<Request> for F {
    fn deadline(&self, request: &Request) -> Option<Instant> {
        self(request)
    }
}

/// The limit that a layer puts on every call.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    After(Nanos),
    At(Moment),
}

impl Limit {
    /// The deadline of a call that began at `start`.
    pub(crate) fn deadline(self, start: Moment) -> Moment {
        match self {
            Self::After(limit) => start.plus(limit),
            Self::At(deadline) => deadline,
        }
    }
}
