//! A status that comes after the layers have handed its reply on.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Response};
use http_body::Body;

use super::{classify_metadata, relay::state_doubt, status::broke_off};
use crate::{
    Class, Failure,
    http::{Buffered, Watch},
};

/// The extension of a reply that has had neither a message nor a status yet. Through it, the layer
/// above a classifier finishes its work without holding the reply back.
#[derive(Clone, Default)]
pub struct SilentReply(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    in_doubt: bool,
    report: Option<Box<dyn FnOnce(Option<Failure>) + Send>>,
}

impl SilentReply {
    /// Takes it from a reply that has one.
    pub fn take(extensions: &mut Extensions) -> Option<Self> {
        extensions.remove()
    }

    /// Makes any failure that ends the reply ambiguous.
    pub fn keep_doubt(self) {
        self.state().in_doubt = true;
    }

    /// Calls `report` when the reader gets the first message, or the end and its failure.
    pub fn on_outcome(self, report: impl FnOnce(Option<Failure>) + Send + 'static) {
        self.state().report = Some(Box::new(report));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report(&self, outcome: impl FnOnce() -> Option<Failure>) {
        let report = self.state().report.take();
        if let Some(report) = report {
            report(outcome());
        }
    }
}

impl Watch for SilentReply {
    fn on_data(&mut self) {
        self.state().in_doubt = true;
        self.report(|| None);
    }

    fn on_trailers(&mut self, trailers: &mut HeaderMap) {
        self.report(|| classify_metadata(trailers, false));
        if self.state().in_doubt {
            InDoubt.on_trailers(trailers);
        }
    }

    fn on_end(&mut self) {
        self.report(|| Some(broke_off()));
    }
}

impl fmt::Debug for SilentReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SilentReply").finish_non_exhaustive()
    }
}

/// Watches a reply whose status can no longer mean that nothing happened.
struct InDoubt;

impl Watch for InDoubt {
    fn on_trailers(&mut self, trailers: &mut HeaderMap) {
        if classify_metadata(trailers, false).is_some_and(|it| it.class() != Class::Ambiguous) {
            tracing::debug!("in doubt: the status follows a message, or an attempt in doubt");
            state_doubt(trailers);
        }
    }
}

/// Follows a reply that has not failed as far as it was read.
pub(crate) fn watch<B: Body<Data = Bytes>>(response: &mut Response<Buffered<B>>) {
    // That of a classifier further down is out of date.
    SilentReply::take(response.extensions_mut());
    let body = response.body_mut();
    if !body.bytes().is_empty() {
        body.watch(InDoubt);
    } else if !body.is_whole() {
        let reply = SilentReply::default();
        body.watch(reply.clone());
        response.extensions_mut().insert(reply);
    }
}
