//! Says when the client of a request has left, and what the request holds of its allowance.
//!
//! rmcp does not tell a handler that an HTTP client with a session has dropped its socket, and tells
//! it of a closed session only after five seconds. A reviewer may approve the write in that time.

use std::sync::Arc;

use http::request::Parts;
use rmcp::model::Extensions;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::allowance::Admission;

/// An extension of a request, which its transport sets.
#[derive(Clone, Default)]
pub(super) struct Presence {
    left: CancellationToken,
    /// `None` on a transport that is not ours.
    pub(super) admission: Option<Arc<Admission>>,
}

impl Presence {
    /// The same client's, for a request that counts as in progress until the last clone is dropped.
    pub(super) fn admitted(&self, admission: Admission) -> Self {
        Self {
            left: self.left.clone(),
            admission: Some(Arc::new(admission)),
        }
    }

    pub(super) fn of(extensions: &Extensions) -> Self {
        let over_http = || extensions.get::<Parts>()?.extensions.get();
        let found = extensions.get::<Self>().or_else(over_http);
        found.cloned().unwrap_or_default()
    }

    /// It is taken out, because a guarded server is given the extensions too, and has another client.
    pub(super) fn take(extensions: &mut Extensions) -> Self {
        let own = extensions.remove::<Self>();
        let over_http = || extensions.get_mut::<Parts>()?.extensions.remove();
        own.or_else(over_http).unwrap_or_default()
    }

    pub(super) fn end(&self) {
        self.left.cancel();
    }

    pub(super) fn end_on_drop(&self) -> DropGuard {
        self.left.clone().drop_guard()
    }

    pub(super) async fn ended(&self) {
        self.left.cancelled().await;
    }
}
