//! Sends one request on behalf of a client.

#![expect(
    deprecated,
    reason = "logging is part of every protocol version so far"
)]

use std::{convert::Infallible, future, pin::pin, time::Duration};

use futures_util::future::OptionFuture;
use rmcp::{
    ErrorData, Peer, RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientRequest, CustomNotification, ErrorCode, Extensions,
        GetExtensions, LoggingLevel, PingRequest, RequestId, RequestMetaObject, ServerResult,
    },
    service::PeerRequestOptions,
};
use serde_json::json;
use tower_deadline::Expired;
use tower_idempotent::Lease;

use super::{Connection, Endpoint, Route, Upstream, WriteControl, activity::Work, write};
use crate::{
    Code, Failure,
    mcp::{TIMEOUT_KEY, cancel_on_drop::CancelOnDrop, departure::Departure, fault, trace},
};

pub(super) const CANCELLED: &str = "notifications/cancelled";

/// How long a result may still come after a cancellation. A server that honours one never answers.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// Keys of `_meta` that only name or trace a request.
const NEUTRAL_KEYS: [&str; 5] = [
    "progressToken",
    "traceparent",
    "tracestate",
    "baggage",
    "claudecode/toolUseId",
];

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
    /// Sends `request` once. Dropping the future withdraws it, or cancels it if it has left.
    pub(in crate::mcp) async fn request(
        &self,
        request: ClientRequest,
        origin: Option<&Origin>,
    ) -> Result<ServerResult, Failure> {
        self.exchange(request, origin, None, Duration::ZERO).await
    }

    /// Like `request`, but the client of a `write` may withdraw or cancel it. The server is left to
    /// work for `timeout`, even if the client waits less long.
    pub(in crate::mcp) async fn exchange(
        &self,
        mut request: ClientRequest,
        origin: Option<&Origin>,
        write: Option<&WriteControl>,
        timeout: Duration,
    ) -> Result<ServerResult, Failure> {
        if let Some(origin) = origin {
            let version = origin.meta.protocol_version();
            self.note_request(version.is_some_and(|it| !it.has_initialize()));
        }
        let caller = origin.and_then(|origin| origin.route.caller.as_deref());
        let admitted = async {
            let room = tower_deadline::within(self.allowances.request(caller)).await?;
            let connection = self.connection().await?;
            self.endpoint.authorize().await?;
            Ok::<_, Failure>((room, connection))
        };
        let (_room, connection) = tokio::select! {
            biased;
            admitted = admitted => admitted?,
            withdrawn = withdrawal(write) => return Err(withdrawn),
        };
        let departure = Departure::of_current_call();
        if let Some(write) = write {
            write.admit(&departure)?;
        }
        if let Some(origin) = origin {
            if self.is_local() {
                request.extensions_mut().extend(origin.extensions.clone());
            }
            request.extensions_mut().insert(origin.route.clone());
        }
        request.extensions_mut().insert(departure.clone());

        let time = tower_deadline::remaining().map_or(timeout, |left| left.max(timeout));
        let mut work = connection.activity.begin(&departure, time);
        let peer = connection.session.peer();
        let options = PeerRequestOptions::no_options().with_meta(self.meta(&connection, origin));
        let queued = tower_deadline::within(peer.send_request_with_option(request, options));
        let handle = queued.await?.map_err(|_| self.closed_before_sending())?;
        let (server, id) = (self.name.as_str(), handle.id.clone());
        let guard = CancelOnDrop::new(peer, id.clone()).or_withdraw(departure.clone());
        tracing::debug!(server, %id, "queued a request");

        let mut response = pin!(handle.await_response());
        let cancelled = OptionFuture::from(write.map(|write| write.cancelled.cancelled()));
        let outcome = tokio::select! {
            biased;
            response = &mut response => response.map_err(|error| match departure.withdraw() {
                true if departure.is_overdue() => Expired.into(),
                true if departure.has_lapsed() => Lease::lapsed(),
                true => self.closed_before_sending(),
                false => fault::of_request(error),
            }),
            never = report_progress(origin, &mut work) => match never {},
            failure = withdraw_when_unwanted(&departure, write) => Err(failure),
            Some(()) = cancelled => match departure.withdraw() {
                true => Err(write::withdrawn()),
                // In 2026-07-28 over HTTP, only closing the answer's stream tells the server.
                false if connection.is_modern && matches!(self.endpoint, Endpoint::Remote(_)) => {
                    drop(guard);
                    return Err(cancelled_by_client());
                }
                false => match cancel_and_wait(peer, &id, response).await {
                    Some(outcome) => outcome,
                    // Dropping the guard makes rmcp forget the request.
                    None => return Err(cancelled_by_client()),
                },
            },
        };
        guard.disarm();
        if outcome
            .as_ref()
            .err()
            .is_none_or(|failure| fault::source::<ErrorData>(failure).is_some())
        {
            work.answered();
        }
        if let Err(failure) = &outcome {
            let code = failure.code().as_str();
            match departure.has_left() {
                true => tracing::debug!(server, %id, code, "a request failed"),
                false => tracing::debug!(server, %id, code, "withdrew a request that had not left"),
            }
            if matches!(self.endpoint, Endpoint::Remote(_)) {
                self.stale.notify_one();
            }
        }
        outcome
    }

    fn closed_before_sending(&self) -> Failure {
        fault::of_server_down(&self.name, Failure::retryable("it closed the connection"))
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

    /// Whether the server gets something of the client's request that may say whose account it is for.
    pub(in crate::mcp) fn may_go_by(&self, origin: &Origin) -> bool {
        let is_neutral = |key: &String| {
            NEUTRAL_KEYS.contains(&key.as_str())
                || key.starts_with("io.modelcontextprotocol/")
                || key.starts_with("tower-harness/")
        };
        !origin.meta.keys().all(is_neutral)
            || self.is_local() && origin.extensions.get::<http::request::Parts>().is_some()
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
        trace::pass_on(&mut meta);
        if let Some(left) = tower_deadline::remaining() {
            let millis = u64::try_from(left.as_millis()).unwrap_or(u64::MAX);
            meta.insert(TIMEOUT_KEY.into(), millis.into());
        }
        meta
    }
}

/// Keeps the attempt alive while the server reports progress. rmcp gives every request a token.
async fn report_progress(origin: Option<&Origin>, work: &mut Work<'_>) -> Infallible {
    let Some(origin) = origin else {
        return future::pending().await;
    };
    loop {
        origin.route.progressed.notified().await;
        work.progressed();
        tower_deadline::progress();
    }
}

/// Takes the request back at its deadline, or when its client leaves. If it has left by then, this
/// never returns.
async fn withdraw_when_unwanted(departure: &Departure, write: Option<&WriteControl>) -> Failure {
    let unwanted = tower_deadline::within(withdrawal(write)).await;
    let failure = unwanted.unwrap_or_else(Failure::from);
    match departure.withdraw() {
        true => failure,
        false => future::pending().await,
    }
}

async fn withdrawal(write: Option<&WriteControl>) -> Failure {
    match write {
        Some(write) => write.withdrawal().await,
        None => future::pending().await,
    }
}

/// Tells the server of a cancellation, and still takes a result if one comes soon. `None` if no
/// answer does.
async fn cancel_and_wait(
    peer: &Peer<RoleClient>,
    id: &RequestId,
    response: impl Future<Output = Result<ServerResult, ServiceError>>,
) -> Option<Result<ServerResult, Failure>> {
    tracing::debug!(%id, "passing on the cancellation of a write that was sent");
    // rmcp would stop listening for the answer if it knew this for a cancellation.
    let notice = CustomNotification::new(CANCELLED, Some(json!({ "requestId": id })));
    let peer = peer.clone();
    tokio::spawn(async move { peer.send_notification(notice.into()).await });
    let Ok(answer) = tokio::time::timeout(LAST_CHANCE, response).await else {
        tracing::debug!(%id, "in doubt: a cancelled write was not answered");
        return None;
    };
    Some(match answer {
        Ok(ServerResult::CallToolResult(done)) if done.is_error != Some(true) => Ok(done.into()),
        // An error now may only mean that the work was cut short.
        _ => Err(cancelled_by_client()),
    })
}

fn cancelled_by_client() -> Failure {
    Failure::new(Code::Cancelled, "the client cancelled the call").stopped_by_caller()
}
