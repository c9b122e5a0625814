//! The client of one request: who it is, what it can do, and how to reach it.

#![expect(deprecated, reason = "logging is part of the older protocol versions")]

use std::{mem, sync::Arc, time::Duration};

use http::{HeaderValue, request::Parts};
use rmcp::{
    ErrorData, Peer, RoleServer, ServiceError,
    model::{ClientCapabilities, ElicitRequestParams, InputRequest, ProgressToken, ServerRequest},
    service::{PeerRequestOptions, RequestContext},
};
use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};
use tower_classify::Fingerprint;

use super::session::Session;
use crate::mcp::{
    RUN_HEADER, RUN_KEY, TIMEOUT_KEY, TURN_HEADER, TURN_KEY,
    cancel_on_drop::CancelOnDrop,
    no_such_method,
    presence::Presence,
    upstream::{Origin, Question, RequestEvent, Route},
};

const MAX_ID_BYTES: usize = 256;
const EVENT_BUFFER: usize = 1024;

/// Whose request it is. Callers share no record, approval, cached result or budget.
///
/// [`Gateway::http`](super::Gateway::http) sets it from the bearer token. With authentication of
/// your own, put it among the extensions of the HTTP request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller(pub Arc<str>);

pub(super) struct Client {
    pub(super) context: RequestContext<RoleServer>,
    pub(super) presence: Presence,
    pub(super) origin: Arc<Origin>,
    pub(super) caller: Option<Arc<str>>,
    pub(super) run: Option<String>,
    pub(super) turn: Option<u64>,
    pub(super) deadline: Option<Instant>,
    /// Whether it speaks 2026-07-28, and so takes no requests.
    pub(super) is_modern: bool,
    progress: Option<ProgressToken>,
}

impl Client {
    pub(super) fn new(
        mut context: RequestContext<RoleServer>,
        session: &Session,
    ) -> Result<(Self, mpsc::Receiver<RequestEvent>), ErrorData> {
        let is_modern = context
            .protocol_version()
            .is_some_and(|it| !it.has_initialize());
        let mut capabilities = context.client_capabilities().unwrap_or_default();
        // Extensions need the gateway's part too. A task would outlive its call, and the ledger.
        capabilities.extensions = None;
        let presence = Presence::take(&mut context.extensions);
        let (meta, extensions) = (
            mem::take(&mut context.meta),
            mem::take(&mut context.extensions),
        );
        let http = extensions.get::<Parts>();
        let caller = http.and_then(|parts| parts.extensions.get::<Caller>());
        let caller = caller.map(|caller| caller.0.clone());
        let timeout = meta.get(TIMEOUT_KEY).and_then(Value::as_u64);
        let (events, received) = mpsc::channel(EVENT_BUFFER);
        let log_level = if is_modern {
            meta.log_level()
        } else {
            Some(session.log_level())
        };
        let header = |name| http.and_then(|parts| parts.headers.get(name));
        let turn = id("turn", meta.get(TURN_KEY), header(TURN_HEADER))?;
        let client = Self {
            context,
            presence,
            caller: caller.clone(),
            run: id("run", meta.get(RUN_KEY), header(RUN_HEADER))?,
            turn: turn.and_then(|name| Some(Fingerprint::of(&name).ok()?.to_u64())),
            deadline: timeout.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms))),
            is_modern,
            progress: meta.get_progress_token(),
            origin: Arc::new(Origin {
                route: Route {
                    session: session.id,
                    caller,
                    events,
                    progressed: Arc::default(),
                },
                meta,
                capabilities,
                log_level,
                extensions,
            }),
        };
        Ok((client, received))
    }

    /// Passes a notification on, if the client wants it. A question is handed back.
    pub(super) async fn relay(&self, event: RequestEvent) -> Option<Question> {
        let peer = &self.context.peer;
        match event {
            RequestEvent::Question(question) => return Some(question),
            RequestEvent::Progress(mut progress, _room) => {
                progress.progress_token = self.progress.clone()?;
                let _ = peer.notify_progress(progress).await;
            }
            RequestEvent::Log(log, _room) if log.level as u8 >= self.origin.log_level? as u8 => {
                let _ = peer.notify_logging_message(log).await;
            }
            RequestEvent::Log(..) => {}
        }
        None
    }

    /// Fails unless the client has declared that it answers such requests.
    pub(super) fn can_answer(&self, request: &InputRequest) -> Result<(), ErrorData> {
        let ClientCapabilities {
            elicitation,
            sampling,
            roots,
            ..
        } = &self.origin.capabilities;
        let (able, method) = match request {
            InputRequest::Elicitation(request) => {
                let is_url = matches!(
                    request.params,
                    ElicitRequestParams::UrlElicitationParams { .. }
                );
                let able = |it: &rmcp::model::ElicitationCapability| {
                    if is_url {
                        it.supports_url()
                    } else {
                        it.supports_form()
                    }
                };
                (elicitation.as_ref().is_some_and(able), "elicitation/create")
            }
            InputRequest::CreateMessage(_) => (sampling.is_some(), "sampling/createMessage"),
            InputRequest::ListRoots(_) => (roots.is_some(), "roots/list"),
            _ => (false, "this request"),
        };
        let unable = || no_such_method(&format!("the client does not support {method}"));
        able.then_some(()).ok_or_else(unable)
    }

    /// Puts a question to a client that takes requests, and withdraws it if the asker gives up.
    pub(super) async fn ask(
        &self,
        Question {
            request,
            mut answer,
        }: Question,
    ) {
        tokio::select! {
            answered = send(&self.context.peer, request) => drop(answer.send(answered)),
            () = answer.closed() => {}
        }
    }
}

async fn send(peer: &Peer<RoleServer>, request: InputRequest) -> Result<Value, ErrorData> {
    let request: ServerRequest = match request {
        InputRequest::CreateMessage(request) => request.into(),
        InputRequest::Elicitation(request) => request.into(),
        InputRequest::ListRoots(request) => request.into(),
        _ => return Err(no_such_method("this request")),
    };
    let failed = |error| match error {
        ServiceError::McpError(error) => error,
        _ => ErrorData::internal_error("the client did not answer", None),
    };
    let handle = peer.send_request_with_option(request, PeerRequestOptions::no_options());
    let handle = handle.await.map_err(failed)?;
    let guard = CancelOnDrop::new(peer, handle.id.clone());
    let response = handle.await_response().await;
    guard.disarm();
    serde_json::to_value(response.map_err(failed)?)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

/// An id that cannot be used is refused: ignoring it would change what counts as a duplicate.
fn id(
    of: &str,
    in_meta: Option<&Value>,
    in_header: Option<&HeaderValue>,
) -> Result<Option<String>, ErrorData> {
    let id = match (in_meta, in_header) {
        (None | Some(Value::Null), None) => return Ok(None),
        (None | Some(Value::Null), Some(header)) => {
            str::from_utf8(header.as_bytes()).ok().map(str::to_owned)
        }
        (Some(Value::Number(number)), _) => Some(number.to_string()),
        (Some(value), _) => value.as_str().map(str::to_owned),
    };
    let id = id.filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()));
    let message = || format!("a {of} id must be a string of 1 to {MAX_ID_BYTES} bytes");
    id.map(Some)
        .ok_or_else(|| ErrorData::invalid_params(message(), None))
}
