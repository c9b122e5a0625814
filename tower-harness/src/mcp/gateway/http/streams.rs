//! Puts each message of a session on its event stream: its request's, or the standalone one.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::Stream;
use parking_lot::Mutex;
use rmcp::{
    ErrorData,
    model::{
        ClientJsonRpcMessage, ClientNotification, GetExtensions, GetMeta, JsonRpcMessage,
        ProgressToken, RequestId, ServerJsonRpcMessage, ServerNotification,
    },
    service::OriginatingRequestId,
    transport::streamable_http_server::session::{ServerSseMessage, SessionId},
};
use tokio::{sync::mpsc, time::Instant};

use super::history::{Event, EventId, History};
use crate::mcp::{
    allowance::{Allowance, LIGHT_BYTES, Share},
    weight::weight,
};

/// How long a client whose stream broke is told to wait.
const RETRY: Duration = Duration::from_secs(3);
const MAX_UNREAD_EVENTS: usize = 1024;

type Unread = (ServerSseMessage, Option<Share>);

/// The events of one HTTP response. The default has none.
#[derive(Default)]
pub(super) struct Reader(Option<mpsc::Receiver<Unread>>);

impl Stream for Reader {
    type Item = ServerSseMessage;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match &mut self.0 {
            Some(events) => events.poll_recv(cx).map(|next| Some(next?.0)),
            None => Poll::Ready(None),
        }
    }
}

#[derive(Default)]
struct EventStream {
    last: EventId,
    /// The index of the last event that a reader was given.
    handed: u64,
    reader: Option<mpsc::Sender<Unread>>,
    progress: Option<ProgressToken>,
}

impl EventStream {
    /// The reader before, if there is one, comes to its end.
    fn attach(&mut self) -> Reader {
        let (sender, receiver) = mpsc::channel(MAX_UNREAD_EVENTS);
        self.reader = Some(sender);
        Reader(Some(receiver))
    }

    fn is_read(&self) -> bool {
        self.reader.as_ref().is_some_and(|it| !it.is_closed())
    }

    fn next(&mut self, message: ServerJsonRpcMessage) -> Event {
        self.last.index += 1;
        Event {
            id: self.last,
            weight: weight(&message),
            message: Arc::new(message),
        }
    }

    /// Never waits. A reader that lags misses a notification, and loses its stream for anything else.
    fn hand(&mut self, event: Event, allowance: &Allowance) {
        let Some(reader) = &self.reader else { return };
        let is_needed = !matches!(*event.message, JsonRpcMessage::Notification(_));
        let share = allowance.hold_output(event.weight);
        let fits = share.is_some() || (is_needed && event.weight <= LIGHT_BYTES);
        let mut sse = ServerSseMessage::default();
        (sse.event_id, sse.message) = (Some(event.id.to_string()), Some(event.message));
        if fits && reader.try_send((sse, share)).is_ok() {
            self.handed = event.id.index;
        } else if is_needed {
            tracing::debug!("ended a stream that is not being read");
            self.reader = None;
        }
    }
}

pub(super) struct Streams {
    session: SessionId,
    standalone: EventStream,
    /// Those of the requests that have no answer yet.
    pending: HashMap<RequestId, EventStream>,
    by_progress: HashMap<ProgressToken, RequestId>,
    opened: u64,
    last_used: Instant,
    is_closed: bool,
    history: Arc<Mutex<History>>,
    allowance: Arc<Allowance>,
}

impl Streams {
    pub(super) fn new(
        session: SessionId,
        history: Arc<Mutex<History>>,
        allowance: Arc<Allowance>,
    ) -> Self {
        Self {
            session,
            standalone: EventStream::default(),
            pending: HashMap::new(),
            by_progress: HashMap::new(),
            opened: 0,
            last_used: Instant::now(),
            is_closed: false,
            history,
            allowance,
        }
    }

    /// Orders sessions by how much they would be missed.
    pub(super) fn usage(&self) -> (bool, bool, Instant) {
        let is_working = !self.pending.is_empty();
        (is_working, self.standalone.is_read(), self.last_used)
    }

    pub(super) fn idle_since(&self) -> Instant {
        match self.standalone.is_read() || self.pending.values().any(EventStream::is_read) {
            true => Instant::now(),
            false => self.last_used,
        }
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        self.standalone.reader = None;
        self.pending.clear();
    }

    /// Notes a client's message. Gives what answers it, and whether the handler is to get it.
    pub(super) fn receive(&mut self, message: &ClientJsonRpcMessage) -> Option<(Reader, bool)> {
        if self.is_closed {
            return None;
        }
        self.last_used = Instant::now();
        match message {
            JsonRpcMessage::Request(sent) => {
                let progress = sent.request.get_meta().get_progress_token();
                return Some(self.open(sent.id.clone(), progress));
            }
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.finish(id);
                }
            }
            _ => {}
        }
        Some((Reader::default(), true))
    }

    fn open(&mut self, id: RequestId, progress: Option<ProgressToken>) -> (Reader, bool) {
        self.opened += 1;
        let mut stream = EventStream::default();
        stream.last.stream = self.opened;
        let reader = stream.attach();
        // Its id is what the client resumes by, should the stream break before any other event.
        let priming = ServerSseMessage::priming(stream.last.to_string(), RETRY);
        if let Some(sender) = &stream.reader {
            let _ = sender.try_send((priming, None));
        }
        // Either request could otherwise be given the other's result.
        if self.pending.contains_key(&id) {
            let error = ErrorData::invalid_request("a request with this id is in progress", None);
            let refusal = stream.next(JsonRpcMessage::error(error, Some(id)));
            stream.hand(refusal, &self.allowance);
            return (reader, false);
        }
        self.by_progress
            .extend(progress.clone().map(|token| (token, id.clone())));
        stream.progress = progress;
        self.pending.insert(id, stream);
        (reader, true)
    }

    fn finish(&mut self, id: &RequestId) -> Option<EventStream> {
        let stream = self.pending.remove(id)?;
        if let Some(token) = &stream.progress
            && self.by_progress.get(token) == Some(id)
        {
            self.by_progress.remove(token);
        }
        Some(stream)
    }

    pub(super) fn send(&mut self, message: ServerJsonRpcMessage) {
        let mut finished;
        let stream = match &message {
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {
                finished = answered(&message).and_then(|id| self.finish(id));
                // Its request was cancelled, or its session has ended.
                let Some(stream) = &mut finished else { return };
                self.last_used = Instant::now();
                stream
            }
            JsonRpcMessage::Request(sent) => {
                let origin = sent.request.extensions().get::<OriginatingRequestId>();
                let stream = origin.and_then(|origin| self.pending.get_mut(&origin.0));
                stream.unwrap_or(&mut self.standalone)
            }
            JsonRpcMessage::Notification(sent) => {
                let id = match &sent.notification {
                    ServerNotification::ProgressNotification(progress) => {
                        self.by_progress.get(&progress.params.progress_token)
                    }
                    _ => None,
                };
                let stream = id.and_then(|id| self.pending.get_mut(id));
                stream.unwrap_or(&mut self.standalone)
            }
        };
        let event = stream.next(message);
        (self.history.lock()).record(self.session.clone(), event.clone());
        stream.hand(event, &self.allowance);
    }

    /// The standalone stream, from the first event that no reader has had.
    pub(super) fn listen(&mut self) -> Reader {
        self.replay(EventId {
            stream: 0,
            index: self.standalone.handed,
        })
    }

    pub(super) fn resume(&mut self, last_event: &str) -> Reader {
        match EventId::parse(last_event) {
            Some(last) if last == EventId::default() => self.listen(),
            Some(last) => self.replay(last),
            None => Reader::default(),
        }
    }

    fn replay(&mut self, last: EventId) -> Reader {
        self.last_used = Instant::now();
        let mut finished = EventStream::default();
        let standalone = (!self.is_closed).then_some(&mut self.standalone);
        let mut open = standalone.into_iter().chain(self.pending.values_mut());
        let stream = open.find(|stream| stream.last.stream == last.stream);
        let stream = stream.unwrap_or(&mut finished);
        let reader = stream.attach();
        let missed = self.history.lock().after(&self.session, last);
        for event in missed {
            stream.hand(event, &self.allowance);
        }
        reader
    }
}

fn answered(message: &ServerJsonRpcMessage) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Response(response) => Some(&response.id),
        JsonRpcMessage::Error(error) => error.id.as_ref(),
        _ => None,
    }
}
