//! A tonic service that answers from a script, and keeps its own books.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use examples::shop_grpc::{Order, Receipt, Shop, ShopServer};
use futures_util::{StreamExt, stream, stream::BoxStream};
use tonic::{
    Request, Response, Status,
    transport::{Channel, Endpoint, server::TcpIncoming},
};

#[derive(Clone)]
pub(crate) enum Reply {
    Done,
    Fail(Status),
    Hang,
}

/// What a handler saw.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) order: u64,
    pub(crate) remaining: Option<Duration>,
}

#[derive(Clone)]
pub(crate) struct ScriptedShop {
    script: Vec<Reply>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl ScriptedShop {
    /// The last reply of the script repeats.
    pub(crate) fn new(script: impl Into<Vec<Reply>>) -> Self {
        Self {
            script: script.into(),
            calls: Arc::default(),
        }
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub(crate) fn service(&self) -> ShopServer<Self> {
        ShopServer::new(self.clone())
    }

    async fn answer(&self, request: Request<Order>) -> Result<Response<Receipt>, Status> {
        let turn = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(Call {
                order: request.get_ref().id,
                remaining: tower_deadline::remaining(),
            });
            calls.len().min(self.script.len()) - 1
        };
        match self.script[turn].clone() {
            Reply::Done => Ok(Response::new(Receipt {
                text: "done".into(),
            })),
            Reply::Fail(status) => Err(status),
            Reply::Hang => std::future::pending().await,
        }
    }
}

#[tonic::async_trait]
impl Shop for ScriptedShop {
    type WatchStream = BoxStream<'static, Result<Receipt, Status>>;

    async fn look_up(&self, request: Request<Order>) -> Result<Response<Receipt>, Status> {
        self.answer(request).await
    }

    async fn refund(&self, request: Request<Order>) -> Result<Response<Receipt>, Status> {
        self.answer(request).await
    }

    /// Sends its headers, then the reply as the stream's first item, and then nothing.
    async fn watch(&self, request: Request<Order>) -> Result<Response<Self::WatchStream>, Status> {
        let first = self.answer(request).await.map(Response::into_inner);
        Ok(Response::new(
            stream::iter([first]).chain(stream::pending()).boxed(),
        ))
    }
}

/// A port to serve on, and a channel to it.
pub(crate) fn listen() -> (TcpIncoming, Channel) {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let channel = channel_to(incoming.local_addr().unwrap());
    (incoming.with_nodelay(Some(true)), channel)
}

pub(crate) fn channel_to(address: std::net::SocketAddr) -> Channel {
    Endpoint::from_shared(format!("http://{address}"))
        .unwrap()
        .connect_lazy()
}
