//! A transport within the process. Nothing is serialized, so a request keeps its extensions.

use std::{
    future::{self, Future},
    io,
    sync::Arc,
};

use rmcp::{
    RoleClient, RoleServer, ServerHandler, ServiceExt,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::mpsc;

pub(in crate::mcp) struct PipeEnd<Out, In> {
    outgoing: mpsc::UnboundedSender<Out>,
    incoming: mpsc::UnboundedReceiver<In>,
}

pub(in crate::mcp) type ClientEnd = PipeEnd<ClientJsonRpcMessage, ServerJsonRpcMessage>;

/// Serves a session of `server` for as long as the end that is returned lives.
pub(super) fn serve(server: Arc<impl ServerHandler>) -> ClientEnd {
    let (requests, replies) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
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
        let sent = self.outgoing.send(message);
        future::ready(sent.map_err(|_| io::ErrorKind::BrokenPipe.into()))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.incoming.close();
        Ok(())
    }
}
