use std::time::Duration;

use tokio::time::Instant;

/// Reads a deadline from a request. Closures implement it, and `()` finds none.
pub trait RequestDeadline<Request> {
    /// The instant by which `request` must be answered, if it has one.
    fn deadline(&self, request: &Request) -> Option<Instant>;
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
    After(Duration),
    At(Instant),
    Inherited,
}

impl Limit {
    /// The deadline of a call that began at `start`. One too far off to express is none.
    #[inline]
    pub(crate) fn deadline(self, start: Instant) -> Option<Instant> {
        match self {
            Self::After(limit) => start.checked_add(limit),
            Self::At(deadline) => Some(deadline),
            Self::Inherited => None,
        }
    }
}
