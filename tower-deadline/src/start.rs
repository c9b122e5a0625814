//! One clock read for a whole stack of deadlines.
//!
//! Reading the clock is the dearest part of a call that needs no timer. So a layer offers its
//! reading to the first layer that is entered within the same `call`. That one's limit then covers
//! the synchronous code between the two as well: it may end that much sooner, and never later.

use std::cell::Cell;

use crate::moment::Moment;

thread_local! {
    static OFFERED: Cell<Option<Moment>> = const { Cell::new(None) };
}

/// The reading that an enclosing layer offers. It is given out once.
#[inline]
pub(crate) fn take() -> Option<Moment> {
    OFFERED.take()
}

/// Offers `now` until the guard is dropped, which a panic does too.
#[inline]
pub(crate) fn offer(now: Moment) -> Offer {
    OFFERED.set(Some(now));
    Offer
}

#[must_use]
pub(crate) struct Offer;

impl Drop for Offer {
    #[inline]
    fn drop(&mut self) {
        OFFERED.set(None);
    }
}
