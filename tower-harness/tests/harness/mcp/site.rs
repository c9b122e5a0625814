//! A server whose tools give the answers that they were told to, as a browser or a REST bridge might.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{ErrorData, RoleServer, ServerHandler, model::*, service::RequestContext};
use serde_json::{Value, from_value, json};
use tower_harness::{Policy, mcp::Gateway};

use super::{rig::*, shop::tool};

#[derive(Clone, Default)]
pub(super) struct Site {
    answers: Arc<Mutex<VecDeque<Value>>>,
    calls: Arc<Mutex<usize>>,
}

impl Site {
    /// The policy gets the read `get`, and the site also offers `post`.
    pub(super) async fn guarded(more: &str) -> (Self, Gateway) {
        let policy = format!("tools.get = {{ effect = 'read', risk = 'auto' }}\n{more}");
        let (site, policy) = (Self::default(), policy.parse::<Policy>().unwrap());
        let gateway = Gateway::guard(site.clone(), policy.store("memory:")).await;
        (site, gateway.unwrap())
    }

    pub(super) async fn connected(more: &str) -> (Self, Client) {
        let (site, gateway) = Self::guarded(more).await;
        (site, connect(&gateway, NEW, User::default()).await)
    }

    /// After these, every answer is "ok".
    pub(super) fn answers(&self, results: impl IntoIterator<Item = Value>) {
        self.answers.lock().extend(results);
    }

    pub(super) fn calls(&self) -> usize {
        *self.calls.lock()
    }
}

pub(super) fn page(text: impl ToString) -> Value {
    json!({ "content": [{ "type": "text", "text": text.to_string() }] })
}

impl ServerHandler for Site {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(from_value(json!({ "tools": {} })).unwrap())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = ["get", "post"].map(|name| tool(name, &["id", "chunks"]));
        Ok(from_value(json!({ "tools": tools })).unwrap())
    }

    /// Each of the call's `chunks` takes eight seconds, and is reported as progress.
    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        *self.calls.lock() += 1;
        let arguments = Value::from(params.arguments.unwrap_or_default());
        for chunk in 0..arguments["chunks"].as_u64().unwrap_or(0) {
            tokio::time::sleep(Duration::from_secs(8)).await;
            let token = context.meta.get_progress_token().unwrap();
            let progress = ProgressNotificationParam::new(token, chunk as f64);
            let _ = context.peer.notify_progress(progress).await;
        }
        let answer = self.answers.lock().pop_front().unwrap_or(page("ok"));
        if answer["code"].is_number() {
            return Err(from_value(answer).unwrap());
        }
        Ok(from_value::<CallToolResult>(answer).unwrap().into())
    }
}
