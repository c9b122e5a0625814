//! Says when the client of a request has left.
//!
//! rmcp does not tell a handler that an HTTP client with a session has dropped its socket, and tells
//! it of a closed session only after five seconds. A reviewer may approve the write in that time.

use http::request::Parts;
use rmcp::model::Extensions;
use tokio_util::sync::{CancellationToken, DropGuard};

/// An extension of a request, which its transport sets.
#[derive(Clone, Default)]
pub(super) struct Presence(CancellationToken);

impl Presence {
    /// It is taken out, because a guarded server is given the extensions too, and has another client.
    pub(super) fn take(extensions: &mut Extensions) -> Self {
        let own = extensions.remove::<Self>();
        let over_http = || extensions.get_mut::<Parts>()?.extensions.remove();
        own.or_else(over_http).unwrap_or_default()
    }

    pub(super) fn end(&self) {
        self.0.cancel();
    }

    pub(super) fn end_on_drop(&self) -> DropGuard {
        self.0.clone().drop_guard()
    }

    pub(super) async fn ended(&self) {
        self.0.cancelled().await;
    }
}
