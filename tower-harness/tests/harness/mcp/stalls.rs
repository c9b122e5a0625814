//! An HTTP server that stops taking connections for a while.

use std::{sync::Arc, time::Duration};

use rmcp::transport::{
    StreamableHttpService, streamable_http_server::session::local::LocalSessionManager,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tower_harness::{mcp::Gateway, policy::ServerPolicy};

use super::{rig::*, shop::Shop};

struct StallingListener {
    listener: TcpListener,
    is_stalled: watch::Receiver<bool>,
}

impl axum::serve::Listener for StallingListener {
    type Io = TcpStream;
    type Addr = std::net::SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        let accepted = self.listener.accept().await.unwrap();
        self.is_stalled.wait_for(|is| !is).await.unwrap();
        accepted
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.listener.local_addr()
    }
}

#[tokio::test]
async fn a_write_that_times_out_while_connecting_is_never_sent() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, (stall, is_stalled)) = (socket.local_addr().unwrap(), watch::channel(false));
    let listener = StallingListener {
        listener: socket.listen(1).unwrap(),
        is_stalled,
    };
    let shop = Shop::new("shop");
    let (served, sessions) = (shop.clone(), Arc::<LocalSessionManager>::default());
    let service =
        StreamableHttpService::new(move || Ok(served.clone()), sessions, Default::default());
    // Each request then needs a connection of its own.
    let close = async |response: axum::response::Response| ([("connection", "close")], response);
    let router = axum::Router::new()
        .route_service("/mcp", service)
        .layer(axum::middleware::map_response(close));
    let serving = async { axum::serve(listener, router).await.unwrap() };
    let _server = AbortOnDropHandle::new(tokio::spawn(serving));

    let mut policy = policy(&refund_table("auto"));
    let server = ServerPolicy::url(format!("http://{address}/mcp"));
    policy.servers.insert("shop".into(), server);
    let client = connect(&Gateway::start(policy).await.unwrap(), NEW, User::default()).await;

    // With its backlog full, the system leaves a new connection unanswered, and the client tries on.
    stall.send_replace(true);
    let mut backlog = Vec::new();
    while let Ok(Ok(stream)) =
        timeout(Duration::from_millis(300), TcpStream::connect(address)).await
    {
        backlog.push(stream);
    }
    let late = client.call_tool(with_meta(refund(""), "timeout-ms", 500));
    assert_eq!(verdict(&late.await.unwrap()), "TIMEOUT");

    stall.send_replace(false);
    sleep(Duration::from_secs(3)).await;
    let search = client.call_tool(call("search", serde_json::json!({})));
    assert_eq!(verdict(&search.await.unwrap()), "ok");
    let books = shop.books();
    assert_eq!((books.calls.len(), books.effects.len()), (1, 0));
}

#[tokio::test]
async fn a_server_that_hangs_gets_a_ping_and_a_new_connection_before_the_next_write() {
    let hang = async |version| {
        let shop = Shop::new("shop");
        let remote = Remote::new(&shop, version).await;
        let gateway = remote
            .gateway(&(refund_table("auto") + "timeout = '1m'"))
            .await;
        let client = connect(&gateway, NEW, User::default()).await;
        sleep(Duration::from_secs(3)).await;
        remote.network.lock().stuck = Some(Vec::new());
        let stuck = || remote.network.lock().stuck.clone().unwrap();
        until(async || stuck().len() >= 2).await;
        let ping = if version == NEW {
            "server/discover"
        } else {
            "ping"
        };
        assert_eq!(stuck(), [ping, "tools/list"]);

        // Only new requests are answered, and the gateway has stopped sending any.
        remote.network.lock().stuck = None;
        assert_eq!(verdict(&client.call_tool(refund("")).await.unwrap()), "ok");
        assert_eq!(shop.books().effects.len(), 1);
    };
    tokio::join!(hang(OLD), hang(NEW));
}
