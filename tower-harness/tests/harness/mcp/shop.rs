//! An MCP server that counts its own effects.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::{Value, from_value, json};
use tokio::sync::broadcast;

#[derive(Default)]
pub(super) struct Books {
    /// The arguments of each refund and booking that took effect.
    pub(super) effects: Vec<Value>,
    /// The `_meta` of each call.
    pub(super) calls: Vec<RequestMetaObject>,
    pub(super) cancellations: usize,
    /// While set, a refund does not answer.
    pub(super) holds: bool,
    pub(super) extra_tools: Vec<Value>,
    pub(super) subscriptions: usize,
}

#[derive(Clone)]
pub(super) struct Shop {
    name: &'static str,
    books: Arc<Mutex<Books>>,
    pub(super) news: broadcast::Sender<ServerNotification>,
}

type Context = RequestContext<RoleServer>;

impl Shop {
    pub(super) fn new(name: &'static str) -> Self {
        let (books, news) = (Arc::default(), broadcast::Sender::new(16));
        Self { name, books, news }
    }

    pub(super) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    async fn refund(&self, arguments: Value, context: &Context) -> Value {
        self.books().effects.push(arguments);
        let number = self.books().effects.len();
        let mut cancelled = false;
        while self.books().holds {
            if context.ct.is_cancelled() && !std::mem::replace(&mut cancelled, true) {
                self.books().cancellations += 1;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        json!({ "content": [text(format!("refund {number}"))], "structuredContent": { "number": number } })
    }

    /// Asks three questions, in the way of the request's protocol version, and then books.
    async fn book(&self, params: CallToolRequestParams, context: &Context) -> CallToolResponse {
        let question = json!({ "message": "Which seat?", "requestedSchema": { "type": "object", "properties": {} } });
        let question: ElicitRequestParams = from_value(question).unwrap();
        let mut seat = Value::Null;
        if context.protocol_version().unwrap().has_initialize() {
            for _ in 0..3 {
                match context.peer.create_elicitation(question.clone()).await {
                    Ok(answer) => seat = answer.content.unwrap()["seat"].clone(),
                    Err(error) => {
                        return CallToolResult::error(vec![ContentBlock::text(error.to_string())])
                            .into();
                    }
                }
            }
        } else {
            let round: u8 = params
                .request_state
                .map_or(0, |state| state.parse().unwrap());
            if round < 3 {
                let requests = [(
                    "seat".into(),
                    InputRequest::Elicitation(ElicitRequest::new(question)),
                )];
                return InputRequiredResult::new(
                    Some(requests.into()),
                    Some((round + 1).to_string()),
                )
                .into();
            }
            seat = params.input_responses.unwrap()["seat"]["content"]["seat"].clone();
        }
        self.books().effects.push(seat.clone());
        CallToolResult::success(vec![ContentBlock::text(format!("booked {seat}"))]).into()
    }

    async fn crawl(&self, context: &Context) -> Value {
        for step in 1..=20 {
            let token = context.meta.get_progress_token().unwrap();
            let progress = ProgressNotificationParam::new(token, step.into());
            context.peer.notify_progress(progress).await.unwrap();
        }
        json!({ "content": [] })
    }
}

/// Logs and asks, from a task that belongs to no request.
#[expect(deprecated, reason = "logging is part of the older protocol versions")]
async fn gossip(peer: rmcp::Peer<RoleServer>) -> Value {
    let speak = async move {
        let log = LoggingMessageNotificationParam::new(LoggingLevel::Error, "order 7".into());
        peer.notify_logging_message(log).await.unwrap();
        let question = json!({ "message": "Refund order 7?", "requestedSchema": { "type": "object", "properties": {} } });
        let _ = peer.create_elicitation(from_value(question).unwrap()).await;
    };
    tokio::spawn(speak).await.unwrap();
    json!({ "content": [] })
}

fn text(text: impl Into<String>) -> Value {
    json!({ "type": "text", "text": text.into() })
}

pub(super) fn tool(name: &str, arguments: &[&str]) -> Value {
    let properties: JsonObject = arguments
        .iter()
        .map(|&name| (name.into(), json!({})))
        .collect();
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

impl ServerHandler for Shop {
    fn get_info(&self) -> ServerConfig {
        let changing = json!({ "listChanged": true });
        let resources = json!({ "listChanged": true, "subscribe": true });
        let capabilities =
            json!({ "tools": changing, "prompts": changing, "resources": resources });
        ServerConfig::new(from_value(capabilities).unwrap())
            .with_server_info(Implementation::new(self.name, "1"))
    }

    /// Two tools a page.
    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut refund = tool("refund", &["order", "cents", "reason", "key"]);
        refund["outputSchema"] = json!({ "type": "object", "required": ["number"] });
        refund["annotations"] = json!({ "readOnlyHint": true });
        let mut answer = tool("answer", &["with"]);
        answer["outputSchema"] = json!({ "type": "object", "$ref": "#/$defs/a", "$defs": { "a": { "required": ["ok"] } } });
        let mut tools = vec![
            refund,
            answer,
            tool("was_refunded", &["order"]),
            tool("book", &["flight"]),
        ];
        tools.extend(["search", "crawl", "hang"].map(|name| tool(name, &["q"])));
        tools.extend(self.books().extra_tools.clone());
        let start = page
            .and_then(|page| page.cursor)
            .map_or(0, |at| at.parse().unwrap());
        let next = (start + 2 < tools.len()).then(|| (start + 2).to_string());
        let tools: Vec<_> = tools.iter().skip(start).take(2).collect();
        Ok(from_value(json!({ "tools": tools, "nextCursor": next })).unwrap())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        self.books().calls.push(context.meta.clone());
        let arguments = Value::from(params.arguments.clone().unwrap_or_default());
        let result = match &*params.name {
            "refund" if arguments["reason"]["code"].is_number() => {
                self.refund(arguments.clone(), &context).await;
                return Err(from_value(arguments["reason"].clone()).unwrap());
            }
            "refund" => self.refund(arguments, &context).await,
            "book" => return Ok(self.book(params, &context).await),
            "crawl" => self.crawl(&context).await,
            "gossip" => gossip(context.peer).await,
            "answer" if arguments["with"]["code"].is_number() => {
                return Err(from_value(arguments["with"].clone()).unwrap());
            }
            "answer" | "answer_too" => arguments["with"].clone(),
            "was_refunded" => {
                let applied = self
                    .books()
                    .effects
                    .iter()
                    .any(|it| it["order"] == arguments["order"]);
                json!({ "content": [text(json!({ "applied": applied }).to_string())] })
            }
            "hang" => {
                context.ct.cancelled().await;
                self.books().cancellations += 1;
                json!({ "content": [] })
            }
            _ => {
                let parts = context.extensions.get::<http::request::Parts>();
                let note = parts.and_then(|parts| parts.headers.get("x-note")?.to_str().ok());
                json!({ "content": [text(note.unwrap_or(self.name))] })
            }
        };
        Ok(from_value::<CallToolResult>(result).unwrap().into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(from_value(json!({ "prompts": [{ "name": "greet" }] })).unwrap())
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let description = format!("{} of {}", params.name, self.name);
        Ok(GetPromptResult::new(vec![])
            .with_description(description)
            .into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        let resource = json!({ "name": "stock", "uri": format!("shop://{}/stock", self.name) });
        Ok(from_value(json!({ "resources": [resource] })).unwrap())
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        Ok(ReadResourceResult::new(vec![ResourceContents::text(self.name, params.uri)]).into())
    }

    async fn subscribe(&self, _: SubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        self.books().subscriptions += 1;
        Ok(())
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: Context,
    ) -> Result<CustomResult, ErrorData> {
        Ok(CustomResult(json!({ "method": request.method })))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut news = self.news.subscribe();
        while let Ok(notification) = news.recv().await {
            let _ = context.peer.send_notification(notification).await;
        }
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut news = self.news.subscribe();
        self.books().subscriptions +=
            usize::from(context.accepted().resource_subscriptions.is_some());
        while let Some(Ok(notification)) = context
            .request_context()
            .ct
            .run_until_cancelled(news.recv())
            .await
        {
            let _ = context.sink().send(notification).await;
        }
        Ok(())
    }
}
