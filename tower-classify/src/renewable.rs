use std::{fmt, sync::OnceLock};

/// An inner service, for a layer that may refuse a call after it has polled for readiness.
///
/// A service gives back what `poll_ready` reserved, a permit or a place in a queue, only when it is
/// called or dropped. [`renew`](Self::renew) swaps it for a clone, with no `Clone` bound on the
/// layer: the wrapper learns how to clone when it is first cloned itself, and so shared.
pub struct Renewable<S> {
    service: S,
    cloner: Cloner<S>,
}

enum Cloner<S> {
    Original(OnceLock<fn(&S) -> S>),
    /// Apart from the original, because filling a `OnceLock` would slow every clone down.
    Copy(fn(&S) -> S),
}

impl<S> Renewable<S> {
    /// Wraps `service`.
    pub fn new(service: S) -> Self {
        let cloner = Cloner::Original(OnceLock::new());
        Self { service, cloner }
    }

    /// The service.
    #[inline]
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.service
    }

    /// Gives back what the service has reserved, if this is a clone or has been cloned.
    #[cold]
    pub fn renew(&mut self) {
        let clone = match &self.cloner {
            Cloner::Original(clone) => clone.get(),
            Cloner::Copy(clone) => Some(clone),
        };
        if let Some(clone) = clone {
            self.service = clone(&self.service);
        }
    }
}

impl<S: Clone> Clone for Renewable<S> {
    #[inline]
    fn clone(&self) -> Self {
        if let Cloner::Original(cloner) = &self.cloner
            && cloner.get().is_none()
        {
            learn(cloner);
        }
        Self {
            service: self.service.clone(),
            cloner: Cloner::Copy(S::clone),
        }
    }
}

/// `extern "C"` cannot unwind. If a clone could, the future next to it would be built on the stack
/// and copied, which takes longer than all the rest of a retry layer's work.
#[cold]
extern "C" fn learn<S: Clone>(cloner: &OnceLock<fn(&S) -> S>) {
    cloner.get_or_init(|| S::clone);
}

impl<S: fmt::Debug> fmt::Debug for Renewable<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.service.fmt(f)
    }
}
