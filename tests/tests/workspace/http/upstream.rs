//! A server that answers from a script, and keeps its own books.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Notify,
    time::timeout,
};

/// What the server does once it has read a whole request.
#[derive(Clone)]
pub(crate) enum Reply {
    Answer(Response<String>),
    Reset,
    Hang,
    /// Sends this status and one byte, and never the rest.
    Stall(u16),
}

pub(crate) fn status(status: u16) -> Reply {
    answer(status, &[], "")
}

pub(crate) fn answer(status: u16, headers: &[(&str, &str)], body: &str) -> Reply {
    let builder = Response::builder().status(status);
    let builder = headers
        .iter()
        .fold(builder, |it, (name, value)| it.header(*name, *value));
    Reply::Answer(builder.body(body.to_owned()).unwrap())
}

pub(crate) struct Upstream {
    pub(crate) url: String,
    books: Arc<Books>,
}

struct Books {
    script: Vec<Reply>,
    requests: Mutex<Vec<Request<Bytes>>>,
    closed: Notify,
}

impl Upstream {
    /// The last reply of the script repeats.
    pub(crate) async fn start(script: impl Into<Vec<Reply>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let books = Arc::new(Books {
            script: script.into(),
            requests: Mutex::default(),
            closed: Notify::new(),
        });
        let shared = books.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let books = shared.clone();
                tokio::spawn(async move {
                    let service = service_fn(|request| books.serve(request));
                    let _ = http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service)
                        .await;
                    books.closed.notify_one();
                });
            }
        });
        Self { url, books }
    }

    pub(crate) fn requests(&self) -> Vec<Request<Bytes>> {
        self.books.requests.lock().unwrap().clone()
    }

    pub(crate) async fn sees_a_connection_close(&self) -> bool {
        timeout(Duration::from_secs(20), self.books.closed.notified())
            .await
            .is_ok()
    }
}

impl Books {
    async fn serve(&self, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let turn = {
            let mut requests = self.requests.lock().unwrap();
            requests.push(Request::from_parts(head, body));
            requests.len().min(self.script.len()) - 1
        };
        match self.script[turn].clone() {
            Reply::Answer(response) => Ok(response.map(Body::from)),
            Reply::Reset => Err(io::ErrorKind::ConnectionReset.into()),
            Reply::Hang => std::future::pending().await,
            Reply::Stall(status) => {
                let start = stream::iter([Ok::<_, Infallible>("{")]);
                let body = Body::from_stream(start.chain(stream::pending()));
                Ok(Response::builder().status(status).body(body).unwrap())
            }
        }
    }
}

/// An address that refuses connections. The socket keeps other tests from being given its port.
pub(crate) fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub(crate) fn hyper_client<B: http_body::Body<Data: Send> + Send>() -> Client<HttpConnector, B> {
    Client::builder(TokioExecutor::new()).build_http()
}
