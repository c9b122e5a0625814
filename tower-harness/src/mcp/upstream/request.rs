//! Sends one request on behalf of a client.

#![expect(
    deprecated,
    reason = "logging is part of every protocol version so far"
)]

use std::pin::pin;

use futures_util::TryFutureExt;
use rmcp::{
    ErrorData, Peer, RoleClient,
    model::{
        ClientCapabilities, ClientRequest, CustomNotification, ErrorCode, Extensions,
        GetExtensions, LoggingLevel, PingRequest, RequestMetaObject, ServerResult,
    },
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Connection, Endpoint, Route, Upstream};
use crate::{
    Code, Failure,
    mcp::{TIMEOUT_KEY, awaited::Awaited, fault},
};

/// Bounds a list whose server never stops naming a next page.
pub(in crate::mcp) const MAX_PAGES: usize = 1000;
pub(super) const CANCELLED: &str = "notifications/cancelled";

/// What a server may know of the client's own request.
#[derive(Clone)]
pub(in crate::mcp) struct Origin {
    pub(in crate::mcp) route: Route,
    pub(in crate::mcp) meta: RequestMetaObject,
    pub(in crate::mcp) capabilities: ClientCapabilities,
    /// The least severe log messages that the client wants, if it wants any.
    pub(in crate::mcp) log_level: Option<LoggingLevel>,
    /// They hold the client's HTTP headers, and never leave the process.
    pub(in crate::mcp) extensions: Extensions,
}

impl Upstream {
    /// Sends `request` once. Dropping the future cancels it.
    pub(in crate::mcp) async fn request(
        &self,
        request: ClientRequest,
        origin: Option<&Origin>,
    ) -> Result<ServerResult, Failure> {
        self.exchange(request, origin, || Ok(None)).await
    }

    /// Like `request`, but `admit` has the last word before anything is sent. If the token that it
    /// returns is cancelled, the server is told, and its answer is still waited for.
    pub(in crate::mcp) async fn exchange<'a>(
        &self,
        request: ClientRequest,
        origin: Option<&Origin>,
        admit: impl FnOnce() -> Result<Option<&'a CancellationToken>, Failure>,
    ) -> Result<ServerResult, Failure> {
        let connection = self.connection().await?;
        let cancel = admit()?;
        let (peer, meta) = (connection.session.peer(), self.meta(&connection, origin));
        let handle = self.enqueue(peer, request, meta, origin).await?;
        let id = handle.id.clone();
        let awaited = Awaited::new(peer, id.clone());

        let mut response = pin!(handle.await_response().map_err(fault::of_request));
        let uncancelled = match cancel {
            Some(cancel) => cancel.run_until_cancelled(&mut response).await,
            None => Some((&mut response).await),
        };
        let outcome = match uncancelled {
            Some(response) => response,
            None => {
                // rmcp would stop listening for the answer if it knew this for a cancellation.
                let params = json!({ "requestId": id });
                let notice = CustomNotification::new(CANCELLED, Some(params));
                let peer = peer.clone();
                tokio::spawn(async move { peer.send_notification(notice.into()).await });
                match response.await {
                    Ok(ServerResult::CallToolResult(done)) if done.is_error != Some(true) => {
                        Ok(done.into())
                    }
                    // An error now may only mean that the work was cut short.
                    _ => Err(Failure::new(
                        Code::Cancelled,
                        "the client cancelled the call",
                    )),
                }
            }
        };
        awaited.answered();
        if outcome.is_err() && matches!(self.endpoint, Endpoint::Remote(_)) {
            self.stale.notify_one();
        }
        outcome
    }

    async fn enqueue(
        &self,
        peer: &Peer<RoleClient>,
        mut request: ClientRequest,
        meta: RequestMetaObject,
        origin: Option<&Origin>,
    ) -> Result<RequestHandle<RoleClient>, Failure> {
        if let Some(origin) = origin {
            let extensions = request.extensions_mut();
            if self.is_local() {
                extensions.extend(origin.extensions.clone());
            }
            extensions.insert(origin.route.clone());
        }
        let options = PeerRequestOptions::no_options().with_meta(meta);
        let handle = peer.send_request_with_option(request, options).await;
        handle.map_err(|_| {
            fault::of_server_down(&self.name, Failure::retryable("it closed the connection"))
        })
    }

    /// Finds out whether an HTTP session still exists, before a write is risked on it. Servers refuse
    /// an unknown session in many ways, and none of them proves that a request did not run.
    pub(in crate::mcp) async fn check_session(&self) -> Result<(), Failure> {
        let connection = self.connection().await?;
        if connection.is_modern || !matches!(self.endpoint, Endpoint::Remote(_)) {
            return Ok(());
        }
        let ping = self.request(PingRequest::default().into(), None);
        let cause = match tower_deadline::within(ping).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(cause)) => cause,
            Err(_) => Failure::retryable("it does not answer"),
        };
        match fault::source::<ErrorData>(&cause) {
            Some(error) if error.code == ErrorCode::METHOD_NOT_FOUND => Ok(()),
            _ => Err(fault::of_server_down(&self.name, cause)),
        }
    }

    /// The client's `_meta`, less what describes only its own connection.
    fn meta(&self, connection: &Connection, origin: Option<&Origin>) -> RequestMetaObject {
        let mut meta = RequestMetaObject::new();
        if let Some(origin) = origin {
            let is_inline = self.is_local() && origin.meta.protocol_version().is_some();
            for (key, value) in origin.meta.iter() {
                if is_inline || !key.starts_with("io.modelcontextprotocol/") {
                    meta.insert(key.clone(), value.clone());
                }
            }
            if is_inline || connection.is_modern {
                meta.set_client_capabilities(origin.capabilities.clone());
                if let Some(level) = origin.log_level {
                    meta.set_log_level(level);
                }
            }
        }
        if let Some(left) = tower_deadline::remaining() {
            let millis = u64::try_from(left.as_millis()).unwrap_or(u64::MAX);
            meta.insert(TIMEOUT_KEY.into(), millis.into());
        }
        meta
    }
}
