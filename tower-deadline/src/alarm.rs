//! One timer for a whole stack of deadlines.
//!
//! Arming a timer is the dearest part of a call. So a future that is polled inside a deadline layer,
//! with the same waker, asks that layer for its wake-up and arms nothing. The timer belongs to the
//! parent: a child that is dropped costs a needless wake-up at worst, and one that is moved
//! elsewhere arms its own timer when it is polled there.
//!
//! An alarm only wakes the task. The clock decides whether a deadline has passed.

use std::{
    cell::Cell,
    pin::Pin,
    ptr,
    task::{Context, Waker},
};

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep_until};

use crate::moment::Moment;

thread_local! {
    static WAKE_REQUESTS: Cell<WakeRequests> = const { Cell::new(WakeRequests { waker: ptr::null(), first: Moment::NEVER }) };
}

#[derive(Clone, Copy)]
struct WakeRequests {
    /// The waker that the collecting layer was polled with. Compared, never followed.
    waker: *const Waker,
    first: Moment,
}

/// Runs `poll`, and returns the first wake-up that it asked for. The caller must set an alarm for it.
#[inline]
pub(crate) fn collect<T>(
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> T,
) -> (T, Moment) {
    struct Restore(WakeRequests);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            WAKE_REQUESTS.set(self.0);
        }
    }

    let _outer = Restore(WAKE_REQUESTS.replace(WakeRequests {
        waker: cx.waker(),
        first: Moment::NEVER,
    }));
    (poll(cx), WAKE_REQUESTS.get().first)
}

/// Asks the enclosing layer for a wake-up. False if there is none that wakes the same task.
#[inline]
fn delegate(at: Moment, cx: &Context<'_>) -> bool {
    let WakeRequests { waker, first } = WAKE_REQUESTS.get();
    let same_task = ptr::eq(waker, cx.waker());
    if same_task {
        let first = first.min(at);
        WAKE_REQUESTS.set(WakeRequests { waker, first });
    }
    same_task
}

pin_project! {
    #[derive(Debug, Default)]
    pub(crate) struct Alarm {
        #[pin]
        timer: Option<Sleep>,
    }
}

impl Alarm {
    /// Has the task woken no later than `at`. Call it on every poll that returns `Pending`.
    #[inline]
    pub(crate) fn set(self: Pin<&mut Self>, at: Moment, cx: &mut Context<'_>) {
        if self.timer.is_some() || !delegate(at, cx) {
            self.arm(at, cx);
        }
    }

    fn arm(self: Pin<&mut Self>, at: Moment, cx: &mut Context<'_>) {
        let mut timer = self.project().timer;
        let Some(at) = at.instant() else { return };
        match timer.as_mut().as_pin_mut() {
            None => timer.set(Some(sleep_until(at))),
            Some(timer) if at < timer.deadline() || timer.is_elapsed() => timer.reset(at),
            Some(_) => {}
        }
        if timer.as_pin_mut().is_some_and(|t| t.poll(cx).is_ready()) {
            cx.waker().wake_by_ref();
        }
    }
}
