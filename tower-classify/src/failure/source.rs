//! A failure among other errors: the one that it was read from, and those that wrap it.

#[cfg(feature = "reqwest-middleware")]
use std::sync::Arc;
use std::{cell::Cell, error::Error, fmt};

use super::{BoxError, Failure, Inner};
use crate::recognise::AnyError;

thread_local! {
    static SHOW_SELF: Cell<bool> = const { Cell::new(false) };
}

impl Failure {
    /// What was read off `error`, if anything, with that error as its source.
    pub(crate) fn read_from(known: Option<Self>, error: BoxError) -> Self {
        let mut failure = known.unwrap_or_else(Self::unknown).with_source(error);
        failure.0.unclassified = true;
        failure
    }

    /// The failure that `error` is, or that it stands for.
    ///
    /// A transparent wrapper, such as anyhow's box, hides the type of what it holds and forwards
    /// `source` to it. So we ask for the source, and a `Failure` that is reached shows itself.
    pub(crate) fn behind(error: &AnyError) -> Option<Self> {
        SHOW_SELF.set(true);
        let source = error.source();
        SHOW_SELF.set(false);
        let inner: &Inner = source?.downcast_ref()?;
        Some(Self(Box::new(inner.clone())))
    }
}

#[cfg(feature = "http")]
impl Failure {
    /// The original error, if no layer has classified it or acted on it.
    pub(crate) fn unclassified_source(&self) -> Option<&(dyn Error + 'static)> {
        self.source()
            .filter(|_| self.0.unclassified && self.0.retries_allowed)
    }

    /// The source, if it is an `E` that no clone of this failure shares.
    #[cfg(feature = "reqwest-middleware")]
    pub(crate) fn into_source<E: Error + 'static>(mut self) -> Result<E, Self> {
        let Some(source) = self.0.source.take() else {
            return Err(self);
        };
        self.0.source = Some(match Arc::try_unwrap(source).map(|it| it.downcast()) {
            Ok(Ok(source)) => return Ok(*source),
            Ok(Err(other)) => Arc::new(other),
            Err(shared) => shared,
        });
        Err(self)
    }

    pub(crate) fn with_source_of(mut self, other: Self) -> Self {
        self.0.source = other.0.source;
        self
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if SHOW_SELF.get() {
            return Some(&*self.0);
        }
        self.0.source.as_deref().map(|source| &**source as _)
    }
}

impl fmt::Display for Inner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Inner {}
