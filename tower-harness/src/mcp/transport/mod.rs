//! How messages are read and written: as lines of JSON, for standard input and output and for child
//! processes, and as HTTP bodies.
//!
//! rmcp has such transports too, but they do not let their user decide what becomes of a line that
//! waits to be written, is too long, or cannot be parsed.

mod child;
mod codec;
mod envelope;
mod http_body;
mod http_client;
mod incoming;
mod stderr;
mod tidy;
mod unicode;
mod writer;

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future};
use rmcp::{
    ErrorData, RoleServer,
    model::{
        CancelledNotification, ClientRequest, Extensions, GetExtensions, JsonRpcMessage, RequestId,
    },
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, stdio_pipes},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
    time::timeout,
};
use tokio_util::codec::FramedRead;

pub(super) use self::{
    child::ChildProcess,
    http_body::{BodyFault, read_body, request_id},
    http_client::HttpClient,
    incoming::{ANSWER_TOO_DENSE, ANSWER_TOO_LONG, ANSWER_UNREADABLE, REQUEST_TOO_DENSE},
};
use self::{
    codec::{Line, LineCodec},
    incoming::{Incoming, Reader},
    writer::LineWriter,
};
use super::{
    allowance::{Allowance, Overload, Place},
    departure::Departure,
    presence::Presence,
    request_text::RequestText,
};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A client that starts a server writes to it at once.
const FIRST_LINE_TIME: Duration = Duration::from_millis(250);
/// What a pipe holds on Linux, so that one read can empty it.
const READ_SIZE: usize = 64 << 10;
/// A peer that sends bad lines and reads nothing gets no more refusals than this.
const MAX_UNSENT_REFUSALS: usize = 4096;
/// About what a line takes beside its text, while it waits to be written.
const LINE_OVERHEAD: usize = 1 << 10;

/// Serves on standard input and output. Call it within a tokio runtime.
pub fn stdio() -> impl Transport<RoleServer, Error = io::Error> + 'static {
    let (input, output) = stdio_pipes();
    LineTransport::new(input, output)
}

/// Like [`stdio`], and says whether the client has begun with a handshake.
pub(super) async fn peeked_stdio() -> (
    impl Transport<RoleServer, Error = io::Error> + 'static,
    bool,
) {
    let (input, output) = stdio_pipes();
    let mut transport = LineTransport::new(input, output);
    transport.peeked = timeout(FIRST_LINE_TIME, transport.lines.next())
        .await
        .ok()
        .flatten();
    let Some(Ok(Line::Whole(line))) = &transport.peeked else {
        return (transport, false);
    };
    let is_handshake = matches!(
        incoming::parse::<RoleServer>(line.clone().freeze()),
        Incoming::Deliver(JsonRpcMessage::Request(first))
            if matches!(first.request, ClientRequest::InitializeRequest(_))
    );
    (transport, is_handshake)
}

struct LineTransport<R> {
    peeked: Option<io::Result<Line>>,
    lines: FramedRead<R, LineCodec>,
    writer: LineWriter,
    /// The requests that may not have been written yet, for their cancellations to find.
    unsent: HashMap<RequestId, Departure>,
    /// Reading does not wait for them: the peer may not read until its own lines have been read.
    refusals: JoinSet<io::Result<()>>,
    presence: Presence,
    allowance: Arc<Allowance>,
}

impl<R: AsyncRead> LineTransport<R> {
    fn new(input: R, output: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        Self {
            peeked: None,
            lines: FramedRead::with_capacity(input, LineCodec::default(), READ_SIZE),
            writer: LineWriter::spawn(output),
            unsent: HashMap::new(),
            refusals: JoinSet::new(),
            presence: Presence::default(),
            allowance: Allowance::for_lines(MAX_MESSAGE_BYTES),
        }
    }

    /// Counts a request as in progress, for as long as its extensions last.
    fn admit(&self, extensions: &mut Extensions) -> Result<(), Overload> {
        let mut admission = self.allowance.admit(Place::Request)?;
        admission.weigh(extensions.get().map_or(0, RequestText::weight))?;
        extensions.insert(self.presence.admitted(admission));
        Ok(())
    }

    /// Whether `cancellation` came in time to keep its request from being sent.
    fn withdraws(&mut self, cancellation: &CancelledNotification) -> bool {
        let id = cancellation.params.request_id.as_ref();
        let request = id.and_then(|id| self.unsent.remove(id));
        request.is_some_and(|request| request.withdraw())
    }

    fn refuse<Role: Reader>(&mut self, id: Option<RequestId>, cause: &'static str) {
        while self.refusals.try_join_next().is_some() {}
        if self.refusals.len() < MAX_UNSENT_REFUSALS {
            let error = ErrorData::invalid_request(cause, None);
            let refusal = TxJsonRpcMessage::<Role>::error(error, id);
            self.refusals.spawn(
                self.writer
                    .send(codec::encode(&refusal), Departure::default()),
            );
        }
    }
}

impl<Role: Reader, R: AsyncRead + Send + Unpin> Transport<Role> for LineTransport<R> {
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
        let line = codec::encode(&message);
        let length = line.as_ref().map_or(0, Vec::len);
        let unread = self.allowance.owe_output(length + LINE_OVERHEAD);
        let written = self.writer.send(line, departure);
        written.inspect(|_| drop(unread)).right_future()
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<Role>> {
        loop {
            // One read may hold thousands of lines, and a peer may never stop writing them.
            tokio::task::coop::consume_budget().await;
            let line = match self.peeked.take() {
                None => self.lines.next().await,
                peeked => peeked,
            };
            let Ok(Some(line)) = line
                .transpose()
                .inspect_err(|error| tracing::warn!(%error, "cannot read a line"))
            else {
                self.presence.end();
                return None;
            };
            match incoming::interpret::<Role>(line) {
                Incoming::Deliver(mut message) => {
                    if let JsonRpcMessage::Request(sent) = &mut message
                        && let Err(overload) = self.admit(sent.request.extensions_mut())
                    {
                        incoming::warn(format_args!("refused a request: {}", overload.cause()));
                        self.refuse::<Role>(Some(sent.id.clone()), overload.cause());
                        continue;
                    }
                    return Some(message);
                }
                Incoming::Refuse(id, cause) => self.refuse::<Role>(id, cause),
                Incoming::Skip => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await;
        Ok(())
    }
}
