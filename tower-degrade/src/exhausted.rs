use std::{error::Error, fmt, sync::Arc};

use tower_classify::{Class, Failure};

/// Why each tier gave no answer. It is the `source` of the failure when none did.
#[derive(Clone, Debug)]
pub struct Exhausted {
    pub(crate) live: Failure,
    others: Vec<(Arc<str>, Failure)>,
}

impl Exhausted {
    pub(crate) fn new(live: Failure) -> Self {
        let others = Vec::new();
        Self { live, others }
    }

    pub(crate) fn add(&mut self, tier: Arc<str>, failure: Failure) {
        self.others.push((tier, failure));
    }

    /// The name and failure of each tier that was tried, with `live` first.
    pub fn tiers(&self) -> impl Iterator<Item = (&str, &Failure)> {
        let others = self.others.iter().map(|(name, failure)| (&**name, failure));
        [("live", &self.live)].into_iter().chain(others)
    }

    /// Takes after the live failure, unless a write is in doubt.
    pub(crate) fn into_failure(self, is_read: bool) -> Failure {
        let failures = || self.tiers().map(|(_, failure)| failure);
        let doubt = failures().find(|failure| !is_read && failure.class() == Class::Ambiguous);
        let model = doubt.unwrap_or(&self.live);
        let mut failure = Failure::new(model.code(), self.to_string()).with_class(model.class());
        if let Some(wait) = model.retry_after() {
            failure = failure.with_retry_after(wait);
        }
        // A retry would start at the live tier, which knows nothing of another sender's attempt.
        if doubt.is_some() || !model.allows_retries() {
            failure = failure.without_retries();
        }
        // As any failure that a layer passes on, it is a sub-call's to a handler.
        Failure::from_error(failure.with_source(self))
    }
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no tier gave an answer")?;
        for (name, failure) in self.tiers() {
            write!(f, "; {name}: {}", failure.message().trim_end_matches('.'))?;
        }
        Ok(())
    }
}

impl Error for Exhausted {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.live)
    }
}
