//! One request on its way through the gateway, and all that passes while it is.

use std::{pin::pin, sync::Arc};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, Fuse, FusedFuture},
    stream::FuturesUnordered,
};
use rmcp::{ErrorData, model::ServerResult};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Gateway, client::Client, held::RequestOwner};
use crate::mcp::upstream::{RequestEvent, WriteControl};

type Response = Result<ServerResult, ErrorData>;

pub(super) struct Exchange {
    pub(super) work: BoxFuture<'static, Response>,
    pub(super) events: mpsc::Receiver<RequestEvent>,
    pub(super) write: Option<Arc<WriteControl>>,
}

impl Exchange {
    /// Lets the work go on while no request waits for it.
    pub(super) fn detached(self) -> Self {
        let task = tokio::spawn(self.work);
        let task = match self.write {
            Some(_) => task.boxed(),
            None => AbortOnDropHandle::new(task).boxed(),
        };
        let failed = |_| Err(ErrorData::internal_error("the request failed", None));
        let work = task
            .map(move |joined| joined.unwrap_or_else(failed))
            .boxed();
        Self { work, ..self }
    }
}

impl Gateway {
    /// Runs `exchange` for `client`. rmcp polls a handler to its end, even for a client that has gone.
    pub(super) async fn attend(
        &self,
        mut exchange: Exchange,
        client: &Client,
        owner: RequestOwner,
    ) -> Response {
        let write = exchange.write.clone();
        let _cancellable = write
            .as_ref()
            .map(|write| self.session.track(&client.context.id, write));
        let mut asking = FuturesUnordered::new();
        // Beside the work, so that a client that does not read cannot stop it, or its deadline.
        let mut relaying = pin!(Fuse::terminated());
        let answer = loop {
            let question = tokio::select! {
                biased;
                // First, or an approval that comes at the same moment would be acted on.
                () = self.unwanted(client, write.is_some()) => {
                    let Some(write) = &write else {
                        tracing::debug!("dropped a request that its client no longer wants");
                        return Err(ErrorData::internal_error("cancelled", None));
                    };
                    tracing::debug!(tool = owner.name, "abandoned a write, which finishes if it was sent");
                    write.abandoned.cancel();
                    drop((asking, exchange.events));
                    return exchange.work.await;
                }
                answer = &mut exchange.work => break answer,
                question = &mut relaying => question,
                Some(event) = exchange.events.recv(), if relaying.is_terminated() => {
                    relaying.set(client.relay(event).fuse());
                    continue;
                }
                Some(()) = asking.next(), if !asking.is_empty() => continue,
            };
            let Some(question) = question else {
                continue;
            };
            let able = client.can_answer(&question.request);
            match able.and_then(|()| {
                client
                    .is_modern
                    .then(|| self.hub.held.reserve(&owner))
                    .transpose()
            }) {
                Ok(None) => {
                    tracing::debug!("put a question to the client");
                    asking.push(client.ask(question));
                }
                Ok(Some(state)) => {
                    tracing::debug!("holding a request until its client answers a question");
                    let (held, presence) = (&self.hub.held, client.presence.clone());
                    return Ok(held.hold(state, owner, exchange, question, presence));
                }
                Err(error) => {
                    tracing::debug!(cause = &*error.message, "refused a question");
                    let _ = question.answer.send(Err(error));
                }
            }
        };
        // What the server said before its answer comes before it here too.
        let rest = async {
            if !relaying.is_terminated() {
                relaying.await;
            }
            while let Ok(event) = exchange.events.try_recv() {
                client.relay(event).await;
            }
        };
        client.context.ct.run_until_cancelled(rest).await;
        answer
    }

    async fn unwanted(&self, client: &Client, is_write: bool) {
        // A read goes on without its socket, since its client may resume the stream.
        tokio::select! {
            () = client.context.ct.cancelled() => {}
            () = client.presence.ended(), if is_write => {}
            () = self.hub.closing.cancelled(), if is_write => {}
        }
    }
}
