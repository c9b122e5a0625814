//! A transport within the process. Nothing is serialized, so a request keeps its extensions.

use std::{future::Future, io, sync::Arc};

use rmcp::{
    RoleClient, RoleServer, ServerHandler, ServiceExt,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::mpsc::{self, error::TrySendError};

/// Further messages wait with whoever sends them.
const MAX_QUEUED: usize = 1024;

pub(in crate::mcp) struct PipeEnd<Out, In> {
    outgoing: mpsc::Sender<Out>,
    incoming: mpsc::Receiver<In>,
}

pub(in crate::mcp) type ClientEnd = PipeEnd<ClientJsonRpcMessage, ServerJsonRpcMessage>;

/// Serves a session of `server` for as long as the end that is returned lives.
pub(super) fn serve(server: Arc<impl ServerHandler>) -> ClientEnd {
    let (requests, replies) = (mpsc::channel(MAX_QUEUED), mpsc::channel(MAX_QUEUED));
    let far = PipeEnd {
        outgoing: replies.0,
        incoming: requests.1,
    };
    tokio::spawn(async move {
        if let Ok(session) = ServiceExt::<RoleServer>::serve(server, far).await {
            let _ = session.waiting().await;
        }
    });
    PipeEnd::<TxJsonRpcMessage<RoleClient>, _> {
        outgoing: requests.0,
        incoming: replies.1,
    }
}

impl<R: ServiceRole> Transport<R> for PipeEnd<TxJsonRpcMessage<R>, RxJsonRpcMessage<R>> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // rmcp runs each of these futures on a task of its own, which would not keep their order.
        let (sent, outgoing) = (self.outgoing.try_send(message), self.outgoing.clone());
        async move {
            let is_sent = match sent {
                Err(TrySendError::Full(message)) => outgoing.send(message).await.is_ok(),
                sent => sent.is_ok(),
            };
            is_sent
                .then_some(())
                .ok_or(io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.incoming.close();
        Ok(())
    }
}
