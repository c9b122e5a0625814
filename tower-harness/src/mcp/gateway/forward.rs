//! Requests that go to one server as they are.

use std::{mem, sync::Arc};

use futures_util::FutureExt;
use rmcp::{
    ErrorData, RoleServer,
    model::{
        ClientRequest, CompleteRequest, CompleteRequestParams, CompleteResult, ErrorCode,
        GetPromptRequest, GetPromptRequestParams, ReadResourceRequest, ReadResourceRequestParams,
        Reference, ServerResult,
    },
    service::RequestContext,
};
use tokio::time::{Instant, timeout_at};

use super::{
    Gateway,
    client::Client,
    exchange::Exchange,
    held::RequestOwner,
    render,
    rounds::{self, RoundInput},
};
use crate::{
    Code, Failure,
    mcp::{no_such_method, upstream::Upstream},
};

impl Gateway {
    pub(super) async fn forward_prompt(
        &self,
        mut params: GetPromptRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let (owner, own_name) = self.hub.prompt_owner(&params.name).await?;
        let name = mem::replace(&mut params.name, own_name);
        let input = RoundInput {
            responses: params.input_responses.take(),
            state: params.request_state.take(),
        };
        let request = move |input: RoundInput| {
            let mut params = params.clone();
            (params.input_responses, params.request_state) = (input.responses, input.state);
            GetPromptRequest::new(params).into()
        };
        self.forward(owner, name, input, request, context).await
    }

    pub(super) async fn forward_read(
        &self,
        params: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let owner = self.hub.resource_owner(&params.uri).await?;
        let (name, uri) = (params.uri.clone(), params.uri);
        let input = RoundInput {
            responses: params.input_responses,
            state: params.request_state,
        };
        let request = move |input: RoundInput| {
            let mut params = ReadResourceRequestParams::new(&uri);
            (params.input_responses, params.request_state) = (input.responses, input.state);
            ReadResourceRequest::new(params).into()
        };
        self.forward(owner, name, input, request, context).await
    }

    pub(super) async fn forward_completion(
        &self,
        mut params: CompleteRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let nothing = || Ok(ServerResult::CompleteResult(CompleteResult::default()));
        let owner = match &mut params.r#ref {
            Reference::Prompt(prompt) => {
                let owner;
                (owner, prompt.name) = self.hub.prompt_owner(&prompt.name).await?;
                owner
            }
            Reference::Resource(resource) => self.hub.resource_owner(&resource.uri).await?,
            _ => return nothing(),
        };
        let (name, input) = (String::new(), RoundInput::default());
        let request = move |_| CompleteRequest::new(params.clone()).into();
        match self.forward(owner, name, input, request, context).await {
            // Another server may be the reason that the gateway offers completions.
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => nothing(),
            answer => answer,
        }
    }

    /// `request` makes the request for each round, from the answers to the one before.
    async fn forward(
        &self,
        upstream: Arc<Upstream>,
        name: String,
        input: RoundInput,
        request: impl Fn(RoundInput) -> ClientRequest + Send + Sync + 'static,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let (client, events) = Client::new(context, &self.session)?;
        let caller = client.caller.clone();
        let owner = RequestOwner { caller, name };
        if let Some(exchange) = self.hub.held.resume(&owner, &input)? {
            return self.attend(exchange, &client, owner).await;
        }

        let (origin, is_modern) = (client.origin.clone(), client.is_modern);
        let limit = self.harness().policy().gateway.forward_timeout;
        let own_deadline = client.deadline;
        let work = async move {
            let round = async |input| {
                let sent = upstream.request(request(input), Some(&origin));
                let latest = Instant::now().checked_add(limit);
                let answer = match own_deadline.into_iter().chain(latest).min() {
                    Some(at) => timeout_at(at, tower_deadline::scope(at, sent)).await,
                    None => Ok(sent.await),
                };
                let late = |_| {
                    Err(Failure::new(
                        Code::Timeout,
                        "the server did not answer in time",
                    ))
                };
                answer.unwrap_or_else(late).map_err(render::protocol_error)
            };
            match is_modern {
                true => round(input).await,
                false => rounds::complete(&origin.route, &round).await,
            }
        };
        let (work, write) = (work.boxed(), None);
        self.attend(
            Exchange {
                work,
                events,
                write,
            },
            &client,
            owner,
        )
        .await
    }

    /// A request that the gateway does not know. It could have any effect and no policy covers it,
    /// so only a server that the program itself has wrapped gets it.
    pub(super) async fn forward_unknown(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let method = request.method().to_owned();
        let wrapped = self.wrapped().ok_or_else(|| no_such_method(&method))?;
        let request = move |_| request.clone();
        self.forward(
            wrapped.clone(),
            method,
            RoundInput::default(),
            request,
            context,
        )
        .await
    }
}
