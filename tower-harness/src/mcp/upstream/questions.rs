//! The gateway as a server's client: it passes the server's questions on.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleClient, Service,
    model::{
        ClientCapabilities, ClientConfig, ClientResult, CustomResult, ElicitationCapability,
        FormElicitationCapability, InputRequest, ProtocolVersion, ServerNotification,
        ServerRequest, UrlElicitationCapability,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{RequestEvent, Route, allowances::Room};
use crate::mcp::implementation;

/// A request for the client, and where its answer goes.
pub(in crate::mcp) struct Question {
    pub(in crate::mcp) request: InputRequest,
    pub(in crate::mcp) answer: oneshot::Sender<Result<Value, ErrorData>>,
}

impl Route {
    pub(in crate::mcp) async fn ask(&self, request: InputRequest) -> Result<Value, ErrorData> {
        let (answer, answered) = oneshot::channel();
        let question = RequestEvent::Question(Question { request, answer });
        let _ = self.events.send(question).await;
        let gone = |_| ErrorData::internal_error("the client has gone", None);
        answered.await.map_err(gone)?
    }
}

pub(in crate::mcp) struct QuestionRelay {
    pub(super) handshake: ProtocolVersion,
}

impl Service<RoleClient> for QuestionRelay {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let request = match request {
            ServerRequest::PingRequest(_) => return Ok(ClientResult::empty(())),
            ServerRequest::CreateMessageRequest(request) => InputRequest::CreateMessage(request),
            ServerRequest::ElicitRequest(request) => InputRequest::Elicitation(request),
            ServerRequest::ListRootsRequest(request) => InputRequest::ListRoots(request),
            other => return Err(crate::mcp::no_such_method(other.method())),
        };
        let route = context.extensions.get::<Route>().ok_or_else(|| {
            tracing::debug!("refused a question that could be for more than one client");
            ErrorData::internal_error("the gateway cannot tell which client this is for", None)
        })?;
        if context.extensions.get::<Arc<Room>>().is_none() {
            let cause = "too many questions are waiting for this client";
            return Err(ErrorData::internal_error(cause, None));
        }
        let answer = context.ct.run_until_cancelled(route.ask(request)).await;
        let answer = answer.ok_or_else(|| ErrorData::internal_error("cancelled", None))??;
        // A server in this process gets the value as it is, and expects the typed variant.
        let typed = serde_json::from_value(answer.clone());
        Ok(typed.unwrap_or(ClientResult::CustomResult(CustomResult(answer))))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    /// A handshake comes before any client, so it promises what a client might be able to do. It
    /// leaves out roots: they outlast a call, and one client's would become everybody's.
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.sampling = Some(Default::default());
        capabilities.elicitation = Some(
            ElicitationCapability::new()
                .with_form(FormElicitationCapability::new())
                .with_url(UrlElicitationCapability::new()),
        );
        ClientConfig::new(capabilities, implementation())
            .with_protocol_version(self.handshake.clone())
    }
}
