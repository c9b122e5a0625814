//! MCP as lines of JSON, for standard input and output and for child processes.
//!
//! rmcp has such a transport too, but it does not let its user decide what becomes of a line that
//! waits to be written, is too long, or cannot be parsed.

mod child;
mod codec;
mod envelope;
mod incoming;
mod writer;

use std::{collections::HashMap, io};

use futures_util::{FutureExt, StreamExt, future};
use rmcp::{
    ErrorData, RoleServer,
    model::{CancelledNotification, GetExtensions, JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage},
    transport::{Transport, stdio_pipes},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
};
use tokio_util::codec::FramedRead;

pub(super) use self::{child::ChildProcess, incoming::ANSWER_TOO_LONG};
use self::{codec::LineCodec, incoming::Incoming, writer::LineWriter};
use super::{departure::Departure, presence::Presence};

/// What a pipe holds on Linux, so that one read can empty it.
const READ_SIZE: usize = 64 << 10;
/// A peer that sends bad lines and reads nothing gets no more refusals than this.
const MAX_UNSENT_REFUSALS: usize = 64;

/// Serves on standard input and output. Call it within a tokio runtime.
pub fn stdio() -> impl Transport<RoleServer, Error = io::Error> + 'static {
    let (input, output) = stdio_pipes();
    LineTransport::new(input, output)
}

struct LineTransport<R> {
    lines: FramedRead<R, LineCodec>,
    writer: LineWriter,
    /// The requests that may not have been written yet, for their cancellations to find.
    unsent: HashMap<RequestId, Departure>,
    /// Reading does not wait for them: the peer may not read until its own lines have been read.
    refusals: JoinSet<io::Result<()>>,
    presence: Presence,
}

impl<R: AsyncRead> LineTransport<R> {
    fn new(input: R, output: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        Self {
            lines: FramedRead::with_capacity(input, LineCodec::default(), READ_SIZE),
            writer: LineWriter::spawn(output),
            unsent: HashMap::new(),
            refusals: JoinSet::new(),
            presence: Presence::default(),
        }
    }

    /// Whether `cancellation` came in time to keep its request from being sent.
    fn withdraws(&mut self, cancellation: &CancelledNotification) -> bool {
        let id = cancellation.params.request_id.as_ref();
        let request = id.and_then(|id| self.unsent.remove(id));
        request.is_some_and(|request| request.withdraw())
    }

    fn refuse<Role: ServiceRole>(&mut self, id: Option<RequestId>) {
        while self.refusals.try_join_next().is_some() {}
        if self.refusals.len() < MAX_UNSENT_REFUSALS {
            let error = ErrorData::invalid_request("Invalid request", None);
            let refusal = TxJsonRpcMessage::<Role>::error(error, id);
            self.refusals.spawn(
                self.writer
                    .send(codec::encode(&refusal), Departure::default()),
            );
        }
    }
}

impl<Role: ServiceRole, R: AsyncRead + Send + Unpin> Transport<Role> for LineTransport<R> {
    type Error = io::Error;

    fn send(
        &mut self,
        mut message: TxJsonRpcMessage<Role>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let mut departure = Departure::default();
        let mut is_needless = false;
        match &mut message {
            JsonRpcMessage::Request(sent) => {
                departure = sent.request.extensions_mut().remove().unwrap_or(departure);
                self.unsent.retain(|_, request| request.is_waiting());
                self.unsent.insert(sent.id.clone(), departure.clone());
            }
            JsonRpcMessage::Notification(sent) => {
                let cancellation = sent.notification.clone().try_into();
                is_needless = cancellation.is_ok_and(|it| self.withdraws(&it));
            }
            _ => {}
        }
        if is_needless {
            tracing::debug!("withdrew a request in place of cancelling it");
            return future::ok(()).left_future();
        }
        self.writer
            .send(codec::encode(&message), departure)
            .right_future()
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<Role>> {
        loop {
            let Ok(Some(line)) = (self.lines.next().await.transpose())
                .inspect_err(|error| tracing::warn!(%error, "cannot read a line"))
            else {
                self.presence.end();
                return None;
            };
            match incoming::interpret::<Role>(line) {
                Incoming::Deliver(mut message) => {
                    if let JsonRpcMessage::Request(sent) = &mut message {
                        sent.request.extensions_mut().insert(self.presence.clone());
                    }
                    return Some(message);
                }
                Incoming::Refuse(id) => self.refuse::<Role>(id),
                Incoming::Skip => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await;
        Ok(())
    }
}
