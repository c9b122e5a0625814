//! Giving back what `poll_ready` reserved, such as a permit or a place in a queue.
//!
//! A service lets go of that only when it is called or dropped, and a clone holds none of it. So a
//! layer that refuses a call, or waits before sending it, puts a clone in the ready service's place.

use std::{fmt, mem, sync::OnceLock};

/// Takes the service with all that it has reserved, and leaves a clone that holds nothing.
#[must_use = "use `release` to give the capacity back"]
pub fn take_ready<S: Clone>(service: &mut S) -> S {
    let clone = service.clone();
    mem::replace(service, clone)
}

/// Gives back what the service has reserved. It must be polled ready again before it is called.
pub fn release<S: Clone>(service: &mut S) {
    drop(take_ready(service));
}

/// An inner service that a layer can [`release`] with no `Clone` bound of its own.
///
/// The wrapper learns how to clone when it is first cloned itself. Until then it has no clones that
/// could be waiting for the capacity.
pub struct Releasable<S> {
    service: S,
    release: Release<S>,
}

enum Release<S> {
    Original(OnceLock<fn(&mut S)>),
    /// A retry layer clones its service for each call, and filling a `OnceLock` would slow that.
    Clone(fn(&mut S)),
}

impl<S> Releasable<S> {
    /// Wraps `service`.
    pub fn new(service: S) -> Self {
        let release = Release::Original(OnceLock::new());
        Self { service, release }
    }

    /// The service.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.service
    }

    /// Gives back what the service has reserved, if this is a clone or has been cloned.
    pub fn release(&mut self) {
        let release = match &self.release {
            Release::Original(release) => release.get(),
            Release::Clone(release) => Some(release),
        };
        if let Some(release) = release {
            release(&mut self.service);
        }
    }
}

impl<S: Clone> Clone for Releasable<S> {
    #[inline]
    fn clone(&self) -> Self {
        if let Release::Original(known) = &self.release
            && known.get().is_none()
        {
            learn(known);
        }
        Self {
            service: self.service.clone(),
            release: Release::Clone(release),
        }
    }
}

/// `extern "C"` cannot unwind. If a clone could, a retry layer would build the future next to it on
/// the stack and copy it, which adds a sixth to a call through the deadline, retry and breaker layers.
#[cold]
extern "C" fn learn<S: Clone>(known: &OnceLock<fn(&mut S)>) {
    known.get_or_init(|| release);
}

impl<S: fmt::Debug> fmt::Debug for Releasable<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.service.fmt(f)
    }
}
