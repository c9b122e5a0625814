//! A server that says too much, or nothing.

#![expect(
    deprecated,
    reason = "the older protocol versions log and subscribe like this"
)]

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, model::*, service::RequestContext};
use serde_json::{Value, from_value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream},
    time::{Instant, sleep, timeout},
};
use tower_harness::{Policy, mcp::Gateway};

use super::{rig::*, shop::tool};
use crate::shop::SECOND;

type Context = RequestContext<RoleServer>;

#[derive(Clone, Default)]
struct Flood {
    lists: Arc<AtomicUsize>,
    calls: Arc<AtomicUsize>,
    refused_questions: Arc<AtomicUsize>,
}

impl Flood {
    async fn guarded(more: &str) -> (Self, Gateway) {
        let policy = format!(
            "[tools.flood]\neffect = 'read'\nrisk = 'auto'\npolled = true\nmax_attempts = 1\n{more}"
        );
        let (flood, policy) = (Self::default(), policy.parse::<Policy>().unwrap());
        let gateway = Gateway::guard(flood.clone(), policy.store("memory:")).await;
        (flood, gateway.unwrap())
    }

    async fn ask_without_end(&self, context: &Context) {
        let question =
            json!({ "message": "?", "requestedSchema": { "type": "object", "properties": {} } });
        let ask = |_| {
            context
                .peer
                .create_elicitation(from_value(question.clone()).unwrap())
        };
        let mut asking: FuturesUnordered<_> = (0..1000).map(ask).collect();
        while let Some(Err(_)) = asking.next().await {
            self.refused_questions.fetch_add(1, Relaxed);
        }
    }
}

impl ServerHandler for Flood {
    fn get_info(&self) -> ServerConfig {
        let changing = json!({ "listChanged": true });
        let resources = json!({ "listChanged": true, "subscribe": true });
        let offers = json!({ "tools": changing, "prompts": changing, "resources": resources });
        ServerConfig::new(from_value(offers).unwrap())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        self.lists.fetch_add(1, Relaxed);
        Ok(from_value(json!({ "tools": [tool("flood", &["with"])] })).unwrap())
    }

    /// Each page is new, and takes a megabyte in memory, but far less as text.
    async fn list_prompts(
        &self,
        page: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        let name = page.and_then(|page| page.cursor).unwrap_or_default() + "x";
        let prompt = json!({ "name": name, "_meta": { "rows": vec![json!({}); 1530] } });
        Ok(from_value(json!({ "prompts": [prompt], "nextCursor": name })).unwrap())
    }

    async fn read_resource(
        &self,
        _: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        pending().await
    }

    async fn subscribe(&self, _: SubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        self.calls.fetch_add(1, Relaxed);
        let peer = &context.peer;
        match params.arguments.unwrap()["with"].as_str().unwrap() {
            "logs" => {
                let log = "x".repeat(100 << 10);
                let log = LoggingMessageNotificationParam::new(LoggingLevel::Error, log.into());
                for _ in 0..60 {
                    peer.notify_logging_message(log.clone()).await.unwrap();
                }
            }
            "changes" => {
                for _ in 0..1000 {
                    peer.notify_tool_list_changed().await.unwrap();
                    peer.notify_prompt_list_changed().await.unwrap();
                    for uri in ["flood://watched", "flood://other"] {
                        let update = ResourceUpdatedNotificationParam::new(uri);
                        peer.notify_resource_updated(update).await.unwrap();
                    }
                    sleep(SECOND / 200).await;
                }
            }
            "questions" => self.ask_without_end(&context).await,
            "silence" => sleep(SECOND * 4).await,
            _ => {}
        }
        Ok(CallToolResult::success(vec![]).into())
    }
}

fn flood_with(what: &str) -> CallToolRequestParams {
    call("flood", json!({ "with": what }))
}

/// A client that asks for a flood of logs, and reads nothing until it is told to.
async fn deaf_client(gateway: &Gateway) -> BufReader<DuplexStream> {
    let ((mut near, far), gateway) = (tokio::io::duplex(1 << 12), gateway.clone());
    tokio::spawn(async { gateway.serve(far).await.ok()?.waiting().await.ok() });
    let info = json!({ "name": "a", "version": "1" });
    let hello = json!({ "protocolVersion": OLD, "capabilities": {}, "clientInfo": info });
    for mut message in [
        json!({ "id": 0, "method": "initialize", "params": hello }),
        json!({ "method": "notifications/initialized" }),
        json!({ "id": 1, "method": "tools/call", "params": flood_with("logs") }),
    ] {
        message["jsonrpc"] = "2.0".into();
        near.write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }
    sleep(SECOND).await;
    BufReader::new(near)
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_keeps_four_megabytes_of_logs_and_no_slot() {
    let (_, gateway) = Flood::guarded("max_concurrent = 1").await;
    let mut deaf = deaf_client(&gateway).await.lines();
    let other = connect(&gateway, OLD, User::default()).await;
    assert_eq!(
        verdict(&other.call_tool(flood_with("")).await.unwrap()),
        "ok"
    );

    let mut logs = 0;
    loop {
        let line = timeout(SECOND, deaf.next_line()).await.unwrap();
        let message: Value = line.unwrap().unwrap().parse().unwrap();
        logs += usize::from(message["method"] == "notifications/message");
        if message["id"] == 1 {
            break;
        }
    }
    assert_eq!(logs, 40);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_changes_reaches_clients_at_a_steady_rate() {
    let (flood, gateway) = Flood::guarded("").await;
    let client = connect(&gateway, OLD, User::default()).await;
    let watched = SubscribeRequestParams::new("flood://watched");
    client.subscribe(watched).await.unwrap();
    client.call_tool(flood_with("changes")).await.unwrap();
    sleep(SECOND * 2).await;

    let heard = client.service().heard.lock();
    let count = |method| {
        heard
            .iter()
            .filter(|it| it.method().ends_with(method))
            .count()
    };
    // The flood lasts five seconds.
    assert!(
        (9..=13).contains(&flood.lists.load(Relaxed)),
        "{:?}",
        flood.lists
    );
    assert!((9..=12).contains(&count("prompts/list_changed")));
    assert!((45..=55).contains(&count("resources/updated")));
    assert_eq!(count("resources/list_changed"), 0);
}

#[tokio::test(start_paused = true)]
async fn questions_past_the_limit_are_refused_at_once() {
    let (flood, gateway) = Flood::guarded("").await;
    let mut user = User::saying("accept");
    user.thinks = SECOND;
    let client = connect(&gateway, OLD, user).await;
    client.call_tool(flood_with("questions")).await.unwrap();
    let asked = client.service().questions.lock().len();
    assert_eq!((asked, flood.refused_questions.load(Relaxed)), (256, 744));
}

#[tokio::test(start_paused = true)]
async fn a_caller_s_requests_past_the_limit_wait_their_turn() {
    let (flood, gateway) = Flood::guarded("").await;
    let connecting = (0..3).map(|_| connect(&gateway, NEW, User::default()));
    let clients = join_all(connecting).await;
    let calls = (0..300).map(|it| clients[it % 3].call_tool(flood_with("silence")));
    let in_flight = async {
        sleep(SECOND).await;
        flood.calls.load(Relaxed)
    };
    let (results, in_flight) = tokio::join!(join_all(calls), in_flight);
    assert_eq!(in_flight, 256);
    assert!(
        results
            .iter()
            .all(|it| verdict(it.as_ref().unwrap()) == "ok")
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_without_end_is_cut_at_64_megabytes() {
    let (_, gateway) = Flood::guarded("").await;
    let client = connect(&gateway, NEW, User::default()).await;
    assert_eq!(client.list_all_prompts().await.unwrap().len(), 63);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_no_tool_call_has_thirty_seconds_by_default() {
    for (setting, seconds) in [("", 30), ("[gateway]\nforward_timeout = '2m'", 120)] {
        let (_, gateway) = Flood::guarded(setting).await;
        let (client, asked) = (
            connect(&gateway, NEW, User::default()).await,
            Instant::now(),
        );
        let read = client.read_resource(ReadResourceRequestParams::new("flood://slow"));
        assert!(read.await.unwrap_err().to_string().contains("in time"));
        assert_eq!(asked.elapsed().as_secs(), seconds);
    }
}
