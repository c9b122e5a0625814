use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use crate::{ambient::Ambient, moment::Moment};

/// Makes `deadline` the ambient deadline of `future`, unless the enclosing one comes sooner.
///
/// A scope announces the deadline and stops nothing itself: the layers and the
/// [`within`](crate::within) calls inside it do.
pub fn scope<F: Future>(deadline: Instant, future: F) -> Scope<F> {
    Scope {
        future,
        deadline: deadline.into(),
        detached: false,
    }
}

/// Carries the current deadline, if there is one, into a future that will run on another task.
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let deadline = tokio::time::Instant::now() + Duration::from_secs(5);
/// let seen = tower_deadline::scope(deadline, async {
///     tokio::spawn(tower_deadline::inherit(async { tower_deadline::current() })).await
/// });
/// assert_eq!(seen.await.unwrap(), Some(deadline));
/// # }
/// ```
pub fn inherit<F: Future>(future: F) -> Scope<F> {
    Scope {
        future,
        deadline: Ambient::get().deadline,
        detached: false,
    }
}

/// Hides the ambient deadline from `future`, for clean-up that has a time budget of its own.
///
/// An enclosing deadline layer still drops the call at its deadline; only a spawned task outlives it.
pub fn detach<F: Future>(future: F) -> Scope<F> {
    Scope {
        future,
        deadline: Moment::NEVER,
        detached: true,
    }
}

pin_project! {
    /// The future of [`scope`], [`inherit`] and [`detach`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Scope<F> {
        #[pin]
        future: F,
        deadline: Moment,
        detached: bool,
    }
}

impl<F: Future> Future for Scope<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let outer = if *this.detached {
            Ambient::NONE
        } else {
            Ambient::get()
        };
        let _entered = outer.tightened(*this.deadline).enter();
        this.future.poll(cx)
    }
}
