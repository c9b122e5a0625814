//! The gateway as an MCP server.
//!
//! rmcp makes one future of all these methods, and copies it several times for each request. So the
//! large parts are boxed: unboxed, that copying is a third of the instructions of a call.

#![expect(deprecated, reason = "the older protocol versions need these methods")]

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{NotificationContext, RequestContext, SubscriptionContext},
};

use super::{Gateway, render, rounds::RoundInput, session};
use crate::mcp::{fault, packed, presence::Presence};

type Context = RequestContext<RoleServer>;

/// Takes the kinds of result that a method may have, and refuses any other.
macro_rules! expect {
    ($result:expr, $($kind:ident)|+) => {
        match $result {
            $(ServerResult::$kind(result) => Ok(result.into()),)+
            _ => Err(render::protocol_error(fault::not_a_result())),
        }
    };
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        self.info()
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.hub.catalog().find(name).cloned()
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        first_page(page)?;
        let catalog = Box::pin(self.hub.fresh_catalog()).await;
        let tools = match self.hub.observes() {
            true => catalog.as_offered(),
            false => catalog.listed.clone(),
        };
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // A server would refuse it too, but its refusal would leave a write in doubt.
        let mut answers = params.input_responses.iter().flat_map(|it| it.values());
        if !answers.all(|answer| answer.is_object()) {
            return Err(ErrorData::invalid_params(
                "each of the inputResponses must be an object",
                None,
            ));
        }
        if self.hub.catalog().find(&params.name).is_none() {
            let offered = Box::pin(
                context
                    .ct
                    .run_until_cancelled(self.hub.await_tool(&params.name)),
            );
            offered
                .await
                .ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
        }
        let is_our_transport = Presence::of(&context.extensions).admission.is_some();
        let mut result = Box::pin(self.call(params, context)).await?;
        packed::release(&mut result, is_our_transport);
        expect!(result, CallToolResult | InputRequiredResult)
    }

    async fn list_prompts(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        first_page(page)?;
        Ok(ListPromptsResult::with_all_items(
            Box::pin(self.hub.list()).await,
        ))
    }

    async fn get_prompt(
        &self,
        mut params: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let (owner, own_name) = Box::pin(self.hub.prompt_owner(&params.name)).await?;
        let name = std::mem::replace(&mut params.name, own_name);
        let (responses, state) = (params.input_responses.take(), params.request_state.take());
        let request = move |input: RoundInput| {
            let mut params = params.clone();
            (params.input_responses, params.request_state) = (input.responses, input.state);
            GetPromptRequest::new(params).into()
        };
        let answer = Box::pin(self.forward(
            owner,
            name,
            RoundInput { responses, state },
            request,
            context,
        ));
        expect!(answer.await?, GetPromptResult | InputRequiredResult)
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        first_page(page)?;
        Ok(ListResourcesResult::with_all_items(
            Box::pin(self.hub.list()).await,
        ))
    }

    async fn list_resource_templates(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        first_page(page)?;
        Ok(ListResourceTemplatesResult::with_all_items(
            Box::pin(self.hub.list()).await,
        ))
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let owner = Box::pin(self.hub.resource_owner(&params.uri)).await?;
        let (responses, state, uri) = (
            params.input_responses,
            params.request_state,
            params.uri.clone(),
        );
        let request = move |input: RoundInput| {
            let mut params = ReadResourceRequestParams::new(&uri);
            (params.input_responses, params.request_state) = (input.responses, input.state);
            ReadResourceRequest::new(params).into()
        };
        let answer = Box::pin(self.forward(
            owner,
            params.uri,
            RoundInput { responses, state },
            request,
            context,
        ));
        expect!(answer.await?, ReadResourceResult | InputRequiredResult)
    }

    async fn complete(
        &self,
        mut params: CompleteRequestParams,
        context: Context,
    ) -> Result<CompleteResult, ErrorData> {
        let owner = match &mut params.r#ref {
            Reference::Prompt(prompt) => {
                let owner;
                (owner, prompt.name) = Box::pin(self.hub.prompt_owner(&prompt.name)).await?;
                owner
            }
            Reference::Resource(resource) => {
                Box::pin(self.hub.resource_owner(&resource.uri)).await?
            }
            _ => return Ok(CompleteResult::default()),
        };
        let request = move |_| CompleteRequest::new(params.clone()).into();
        match Box::pin(self.forward(
            owner,
            String::new(),
            RoundInput::default(),
            request,
            context,
        ))
        .await
        {
            // Another server may be the reason that the gateway offers completions.
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                Ok(CompleteResult::default())
            }
            answer => expect!(answer?, CompleteResult),
        }
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        self.session.set_log_level(params.level);
        Ok(())
    }

    async fn subscribe(
        &self,
        params: SubscribeRequestParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        let share = session::room_to_watch(&context.extensions, &params.uri)?;
        let owner = Box::pin(self.hub.resource_owner(&params.uri)).await?;
        let watch = Box::pin(owner.watch(&params.uri)).await;
        self.session.watch(params.uri, (watch, share))
    }

    async fn unsubscribe(
        &self,
        params: UnsubscribeRequestParams,
        _: Context,
    ) -> Result<(), ErrorData> {
        self.session.unwatch(&params.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.hub.announcements.changes.subscribe();
        let uris = context
            .accepted()
            .resource_subscriptions
            .as_deref()
            .unwrap_or_default();
        if uris.len() > session::MAX_WATCHES {
            return Err(session::too_many_watches());
        }
        let extensions = &context.request_context().extensions;
        let room = uris
            .iter()
            .map(|uri| session::room_to_watch(extensions, uri));
        let _shares = room.collect::<Result<Vec<_>, _>>()?;
        let announce = async {
            let mut watches = Vec::new();
            for uri in uris {
                if let Ok(owner) = self.hub.resource_owner(uri).await {
                    watches.push(owner.watch(uri).await);
                }
            }
            while let Some(changes) = session::next(&mut changes).await {
                for change in changes {
                    // The sink refuses what the client did not ask for.
                    let _ = context.sink().send(session::notification(change)).await;
                }
            }
        };
        tokio::select! {
            () = Box::pin(announce) => {}
            () = context.cancelled() => {}
            () = self.hub.closing.cancelled() => {}
        }
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        for upstream in &self.hub.upstreams {
            upstream.expect_older_client();
        }
        self.session
            .announce(context.peer, self.hub.announcements.changes.subscribe());
    }

    async fn on_cancelled(
        &self,
        params: CancelledNotificationParam,
        _: NotificationContext<RoleServer>,
    ) {
        if let Some(id) = &params.request_id {
            self.session.cancel(id);
        }
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: Context,
    ) -> Result<CustomResult, ErrorData> {
        expect!(
            Box::pin(self.forward_unknown(request.into(), context)).await?,
            CustomResult
        )
    }

    async fn list_skills(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListSkillsResult, ErrorData> {
        let request = ListSkillsRequest::with_param(page.unwrap_or_default());
        expect!(
            Box::pin(self.forward_unknown(request.into(), context)).await?,
            ListSkillsResult
        )
    }

    async fn get_skill(
        &self,
        params: GetSkillRequestParams,
        context: Context,
    ) -> Result<GetSkillResult, ErrorData> {
        let request = GetSkillRequest::new(params);
        expect!(
            Box::pin(self.forward_unknown(request.into(), context)).await?,
            GetSkillResult
        )
    }

    async fn read_resource_directory(
        &self,
        params: ReadResourceDirectoryRequestParams,
        context: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        let request = ReadResourceDirectoryRequest::new(params);
        expect!(
            Box::pin(self.forward_unknown(request.into(), context)).await?,
            ListResourcesResult
        )
    }
}

/// The servers' pages are merged into one, so no cursor is valid.
fn first_page(page: Option<PaginatedRequestParams>) -> Result<(), ErrorData> {
    match page.and_then(|page| page.cursor) {
        Some(cursor) if !cursor.is_empty() => {
            Err(ErrorData::invalid_params("unknown cursor", None))
        }
        _ => Ok(()),
    }
}
