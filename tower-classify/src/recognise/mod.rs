//! What the errors of common libraries say about a call.

mod io;
mod libraries;
pub(crate) mod status;
#[cfg(feature = "http")]
mod transport;

use std::{error::Error, iter};

use crate::{BoxError, Class, Code, Failure};

pub(crate) type AnyError = dyn Error + 'static;

/// A chain of sources may be a cycle.
const DEEPEST: usize = 32;

/// Whether a client that follows redirects by itself may have had an effect, and then gone on to
/// the request that its error is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redirects {
    Possible,
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Harmless,
}

/// Something that may be an error of a given type.
trait Downcast {
    fn get<T: Error + Send + Sync + 'static>(&self) -> Option<&T>;
}

impl Downcast for AnyError {
    fn get<T: Error + Send + Sync + 'static>(&self) -> Option<&T> {
        self.downcast_ref()
    }
}

/// It sees through context. Once anyhow's error is boxed, the type of what it holds is lost.
impl Downcast for anyhow::Error {
    fn get<T: Error + Send + Sync + 'static>(&self) -> Option<&T> {
        self.downcast_ref()
            .or_else(|| self.downcast_ref::<BoxError>()?.downcast_ref())
    }
}

/// The failure that the first known error in the chain amounts to.
///
/// A `Failure` has its class at any depth. A library's error beneath one that we do not know gives
/// only its code: what wrapped it may have sent other requests, as an SDK does when it retries.
pub(crate) fn error(error: &AnyError, redirects: Redirects) -> Option<Failure> {
    chain(error).enumerate().find_map(|(depth, link)| {
        if let Some(ours) = Failure::behind(link) {
            return Some(ours);
        }
        let known = libraries::recognise(link, redirects).or_else(|| status::in_text(link))?;
        Some(match known.class() {
            Class::Retryable | Class::Fatal if depth > 0 => known.after_effect(),
            _ => known,
        })
    })
}

/// Like [`error`], for an error that still knows what it holds.
pub(crate) fn report(report: &anyhow::Error) -> Option<Failure> {
    (report.get::<Failure>().cloned())
        .or_else(|| libraries::recognise(report, Redirects::Possible))
        .or_else(|| error(report.as_ref(), Redirects::Possible))
}

pub(crate) fn chain(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    iter::successors(Some(error), |&error| {
        // The `source` of an I/O error skips the error that it wraps.
        match error.downcast_ref().and_then(std::io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &AnyError),
            None => error.source(),
        }
    })
    .take(DEEPEST)
}

fn timed_out() -> Failure {
    Failure::new(Code::Timeout, "the service did not answer in time")
}

fn not_connected() -> Failure {
    Failure::retryable("no connection to the service could be made")
}
