//! One caller's way in: its allowance, its sessions and rmcp's service.

use std::sync::Arc;

use futures_util::StreamExt;
use http::{Method, Request, Response, StatusCode, request::Parts};
use http_body::Body;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;
use tower_classify::warning::WarningLimit;

use super::{
    answer::{Answer, ResponseBody},
    refusal::Refusal,
    sessions::Sessions,
};
use crate::mcp::{
    Caller, Gateway,
    allowance::{Allowance, Place},
    presence::Presence,
    transport,
};

/// What a request may have beside a call's arguments, such as an image in an answer.
const ENVELOPE_BYTES: usize = 4 << 20;

pub(super) struct Entrance {
    pub(super) caller: Caller,
    service: StreamableHttpService<Gateway, Sessions>,
    allowance: Arc<Allowance>,
    max_body_bytes: usize,
    stop: CancellationToken,
    warnings: WarningLimit,
}

impl Entrance {
    pub(super) fn new(caller: Caller, gateway: Gateway) -> Self {
        let harness = gateway.harness();
        let policy = harness.policy();
        let max_body_bytes = policy.arguments.max_bytes.saturating_add(ENVELOPE_BYTES);
        let requests = policy.gateway.max_requests.get().into();
        let sessions = policy.gateway.max_sessions.get().into();
        // Each session may have a stream, and a new one opens before the old one has closed.
        let allowance = Allowance::new(requests, 2 * sessions, max_body_bytes);
        // The origin and the size are checked before. The token stops DNS rebinding, and a proxy in
        // front may send any host.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_json_response(true)
            .with_max_request_body_bytes(usize::MAX);
        let sessions = Sessions::new(sessions, allowance.clone()).into();
        Self {
            caller,
            allowance,
            max_body_bytes,
            stop: gateway.hub.stop.clone(),
            service: StreamableHttpService::new(move || Ok(gateway.clone()), sessions, config),
            warnings: WarningLimit::per_minute(5),
        }
    }

    pub(super) async fn handle(&self, request: Request<impl Body>) -> Response<ResponseBody> {
        let mut response = self.serve(request).await.unwrap_or_else(|refusal| {
            self.warn(&refusal.cause);
            refusal.into_response()
        });
        response.extensions_mut().insert(self.caller.clone());
        response
    }

    async fn serve(&self, request: Request<impl Body>) -> Result<Response<ResponseBody>, Refusal> {
        let (mut head, body) = request.into_parts();
        // Only its body can show that it is a cancellation or an answer, which must still pass.
        let (mut admission, overload) = match self.allowance.admit(place(&head)) {
            Ok(admission) => (admission, None),
            Err(overload) if head.method == Method::GET => return Err(overload.into()),
            Err(overload) => (self.allowance.admit(Place::Spare)?, Some(overload)),
        };
        let limit = self.max_body_bytes;
        let text = transport::read_body(body, limit, &mut admission, &mut head.extensions).await;
        let text = text.map_err(|fault| Refusal::of_body(fault, limit))?;
        if let Some(overload) = overload
            && let Some(id) = transport::request_id(&text)
        {
            let mut refusal = Refusal::from(overload);
            refusal.id = Some(id);
            return Err(refusal);
        }

        let (method, presence) = (head.method.clone(), Presence::default().admitted(admission));
        let client = (presence.clone(), presence.end_on_drop());
        head.extensions.insert(self.caller.clone());
        head.extensions.insert(presence);
        let request = Request::from_parts(head, Full::new(text));
        let (mut head, mut body) = Box::pin(self.service.handle(request)).await.into_parts();
        if head.status == StatusCode::BAD_REQUEST {
            self.warn("400 Bad Request");
        }
        // The Python client takes rmcp's 202 for a failure.
        if method == Method::DELETE && head.status == StatusCode::ACCEPTED {
            head.status = StatusCode::NO_CONTENT;
        }
        // A shutdown ends the streams that never would. rmcp's own token would also cut off the
        // answers to the last writes.
        if method == Method::GET {
            let frames = BodyStream::new(body).take_until(self.stop.clone().cancelled_owned());
            body = ResponseBody::new(StreamBody::new(frames));
        }
        let answer = Answer::new(body, self.allowance.clone(), client).await;
        let answer = answer.ok_or_else(|| {
            let cause =
                "the request ran, but its answer was dropped: this caller has left too many unread";
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
        })?;
        Ok(Response::from_parts(head, BodyExt::boxed(answer)))
    }

    fn warn(&self, cause: &str) {
        let caller = &*self.caller.0;
        match self.warnings.admit() {
            Some(suppressed) => tracing::warn!(caller, suppressed, "refused a request: {cause}"),
            None => tracing::debug!(caller, "refused a request: {cause}"),
        }
    }
}

fn place(head: &Parts) -> Place {
    let listens = (head.headers.get("mcp-method")).is_some_and(|it| it == "subscriptions/listen");
    match head.method == Method::GET || listens {
        true => Place::Stream,
        false => Place::Request,
    }
}
