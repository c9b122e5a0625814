//! The HTTP server of every port that the program opens.
//!
//! `axum::serve` has no limits, so a thousand half-sent requests would use up the process's file
//! descriptors and lock everyone out.

mod connections;

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::Router;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;
use tower_harness::mcp::Caller;
use tower_http::timeout::DeadlineBody;

use self::connections::Connection;

/// How long a client may take over a request's head, or its body, or may leave an answer unread.
const CLIENT_TIME: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 32 << 10;
/// What a connection buffers in each direction.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}"))
}

/// Serves `router` until `done` is cancelled, and then until the answers in progress are whole.
pub(crate) async fn serve(listener: TcpListener, router: Router, done: CancellationToken) {
    // Otherwise each request would build the routes again.
    let router: Router = router.with_state(());
    let tasks = TaskTracker::new();
    while let Some((stream, connection)) = done.run_until_cancelled(accept(&listener)).await {
        let served = converse(stream, connection, router.clone(), done.child_token());
        tasks.spawn(served);
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

async fn accept(listener: &TcpListener) -> (TcpStream, Connection) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return (stream, Connection::admit().await),
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    connection: Connection,
    router: Router,
    done: CancellationToken,
) {
    // An event stream is many small writes, and each would wait for an acknowledgement.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(CLIENT_TIME));

    let connection = Arc::new(connection);
    let service = service_fn(|request: Request<Incoming>| {
        let request = request.map(|body| DeadlineBody::new(CLIENT_TIME, body));
        let (connection, response) = (connection.clone(), router.clone().oneshot(request));
        connection.await_answer();
        async move {
            let Ok(response) = response.await;
            connection.answered(response.extensions().get::<Caller>());
            Ok::<_, Infallible>(response)
        }
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIME)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(Box::pin(stream)), service);
    let mut serving = pin!(serving);
    let ended = tokio::select! {
        biased;
        ended = &mut serving => ended,
        () = connection.evicted() => return,
        () = done.cancelled() => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "closed a connection");
    }
}
