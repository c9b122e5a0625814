//! The gateway as an MCP server: which part of it answers each method.
//!
//! rmcp makes one future of all these methods, and copies it several times for each request. So the
//! large parts are boxed: unboxed, that copying is a third of the instructions of a call.

#![expect(deprecated, reason = "the older protocol versions need these methods")]

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{NotificationContext, RequestContext, SubscriptionContext},
};

use super::{Gateway, render};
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
        params: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let answer = Box::pin(self.forward_prompt(params, context));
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
        let answer = Box::pin(self.forward_read(params, context));
        expect!(answer.await?, ReadResourceResult | InputRequiredResult)
    }

    async fn complete(
        &self,
        params: CompleteRequestParams,
        context: Context,
    ) -> Result<CompleteResult, ErrorData> {
        let answer = Box::pin(self.forward_completion(params, context));
        expect!(answer.await?, CompleteResult)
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
        Box::pin(self.watch(params.uri, &context.extensions)).await
    }

    async fn unsubscribe(
        &self,
        params: UnsubscribeRequestParams,
        _: Context,
    ) -> Result<(), ErrorData> {
        self.session.subscriptions.remove(&params.uri);
        Ok(())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        Box::pin(self.stream_changes(context)).await
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        for upstream in &self.hub.upstreams {
            upstream.expect_older_client();
        }
        let changes = self.hub.announcements.changes.subscribe();
        self.session.subscriptions.announce(context.peer, changes);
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
