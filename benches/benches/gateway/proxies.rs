use std::{env, io, path::Path, sync::Arc};

use axum::{Router, serve::ListenerExt};
use rmcp::{
    ErrorData, Peer, RoleClient, RoleServer, ServerHandler, ServiceExt,
    model::{CallToolRequestParams, CallToolResponse, ClientConfig, ProtocolVersion},
    service::RequestContext,
    transport::{
        IntoTransport, StreamableHttpServerConfig, StreamableHttpService, TokioChildProcess,
        stdio_pipes, streamable_http_server::session::local::LocalSessionManager,
    },
};
use tokio::{net::TcpListener, process::Command};
use tower_harness::{
    Policy,
    mcp::{self, Gateway, recording::Recorder},
    policy::{Risk, ServerPolicy, ToolPolicy},
};

pub(crate) const TOKEN: &str = "a-token-for-the-benchmark";

#[derive(Clone)]
struct Bare(Peer<RoleClient>);

impl ServerHandler for Bare {
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let answer = self.0.call_tool_once(call).await;
        answer.map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

#[tokio::main]
pub(crate) async fn serve(kind: &str, transport: &str, folder: &Path) {
    let program = env::current_exe().unwrap();
    if kind == "bare" {
        let mut command = Command::new(program);
        command.arg("server");
        let client = ClientConfig::default().with_protocol_version(ProtocolVersion::V_2025_11_25);
        let server = client
            .serve(TokioChildProcess::new(command).unwrap())
            .await
            .unwrap();
        let bare = Bare(server.peer().clone());
        let (each, sessions) = (bare.clone(), Arc::<LocalSessionManager>::default());
        let config = StreamableHttpServerConfig::default().with_json_response(true);
        let http = StreamableHttpService::new(move || Ok(each.clone()), sessions, config);
        run(
            bare,
            stdio_pipes,
            Router::new().route_service("/mcp", http),
            transport,
        )
        .await;
    } else {
        let mut policy = Policy::new()
            .tool("search", ToolPolicy::read())
            .tool("refund", ToolPolicy::write(Risk::Auto).identity(["order"]));
        let mut server = ServerPolicy::command(program.to_string_lossy(), ["server"]);
        server.protocol = Some("2025-11-25".into());
        policy.servers.insert("echo".into(), server);
        policy.store.url = Some(format!("sqlite:{}/harness.db", folder.display()));
        let gateway = Gateway::start(policy).await.unwrap();
        if kind == "recording" {
            let recorder = Recorder::open(&folder.join("calls.jsonl"), false).unwrap();
            recorder.attach_to(&gateway);
        }
        let http = gateway.http_with_tokens([("bench", TOKEN)]).unwrap();
        run(
            gateway,
            mcp::stdio,
            Router::new().route_service("/mcp", http),
            transport,
        )
        .await;
    }
}

async fn run<T: IntoTransport<RoleServer, io::Error, A>, A>(
    handler: impl ServerHandler,
    stdio: fn() -> T,
    router: Router,
    transport: &str,
) {
    if transport == "stdio" {
        let _ = handler.serve(stdio()).await.unwrap().waiting().await;
    } else {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, router).await.unwrap();
    }
}
