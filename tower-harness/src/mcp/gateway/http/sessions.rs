//! One caller's sessions, for the protocol versions that have them.
//!
//! rmcp's own table has no limit, and scans all of a session's last minute at every message.

use std::{collections::HashMap, convert::Infallible, future, pin::Pin, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        Transport,
        common::server_side_http::session_id,
        streamable_http_server::session::{ServerSseMessage, SessionId, SessionManager},
    },
};
use tokio::{
    sync::mpsc,
    time::{Instant, Sleep, sleep, timeout},
};

use super::{
    history::History,
    streams::{Reader, Streams},
};
use crate::mcp::{
    allowance::{Allowance, LIGHT_BYTES},
    weight::weight,
};

/// Many clients do not open a new session when theirs has expired.
const IDLE_LIMIT: Duration = Duration::from_hours(4);
/// An answer that comes this soon is written in one piece with the head of its response.
const HEAD_WAIT: Duration = Duration::from_millis(50);
const INBOX_SIZE: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("the session has ended")]
pub(super) struct SessionGone;

pub(super) struct Sessions {
    open: Mutex<HashMap<SessionId, OpenSession>>,
    limit: usize,
    history: Arc<Mutex<History>>,
    allowance: Arc<Allowance>,
}

#[derive(Clone)]
struct OpenSession {
    inbox: mpsc::Sender<Box<ClientJsonRpcMessage>>,
    streams: Arc<Mutex<Streams>>,
    /// What it counts for. rmcp keeps the handshake, so one that is heavy counts for several.
    places: usize,
}

impl Sessions {
    pub(super) fn new(limit: usize, allowance: Arc<Allowance>) -> Self {
        Self {
            open: Mutex::default(),
            limit,
            history: Arc::default(),
            allowance,
        }
    }

    fn find(&self, id: &SessionId) -> Result<OpenSession, SessionGone> {
        self.open.lock().get(id).cloned().ok_or(SessionGone)
    }

    /// Gives `id` its `places`, and ends the sessions that are least in use until all fit.
    fn make_room(&self, id: &SessionId, places: usize) {
        let mut open = self.open.lock();
        open.entry(id.clone()).and_modify(|it| it.places = places);
        let mut taken: usize = open.values().map(|session| session.places).sum();
        while taken > self.limit {
            let others = open.iter().filter(|(other, _)| *other != id);
            let least = others.min_by_key(|(_, session)| session.streams.lock().usage());
            let least = least.map(|(least, _)| least.clone());
            let Some(ended) = least.and_then(|least| open.remove(&least)) else {
                return;
            };
            tracing::debug!("ended a caller's idlest session to make room for another");
            ended.streams.lock().close();
            taken -= ended.places;
        }
    }

    /// Hands a message to its session. A request gets the stream of its answer.
    async fn deliver(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<Reader, SessionGone> {
        let session = self.find(id)?;
        let slot = session.inbox.reserve().await.map_err(|_| SessionGone)?;
        let received = session.streams.lock().receive(&message);
        let (reader, is_taken) = received.ok_or(SessionGone)?;
        if is_taken {
            slot.send(Box::new(message));
        }
        Ok(reader)
    }
}

impl SessionManager for Sessions {
    type Error = SessionGone;
    type Transport = SessionTransport;

    async fn create_session(&self) -> Result<(SessionId, SessionTransport), SessionGone> {
        let (id, (inbox, received)) = (session_id(), mpsc::channel(INBOX_SIZE));
        let streams = Streams::new(id.clone(), self.history.clone(), self.allowance.clone());
        let streams = Arc::new(Mutex::new(streams));
        let transport = SessionTransport {
            received,
            streams: streams.clone(),
            idle: Box::pin(sleep(IDLE_LIMIT)),
        };
        let session = OpenSession {
            inbox,
            streams,
            places: 1,
        };
        self.open.lock().insert(id.clone(), session);
        Ok((id, transport))
    }

    async fn initialize_session(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, SessionGone> {
        self.make_room(id, 1 + weight(&message) / LIGHT_BYTES);
        let mut events = self.deliver(id, message).await?;
        while let Some(event) = events.next().await {
            if let Some(answer) = event.message {
                return Ok(Arc::unwrap_or_clone(answer));
            }
        }
        Err(SessionGone)
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool, SessionGone> {
        Ok(self.open.lock().contains_key(id))
    }

    fn is_session_gone(&self, _: &SessionGone) -> bool {
        true
    }

    async fn close_session(&self, id: &SessionId) -> Result<(), SessionGone> {
        let ended = self.open.lock().remove(id);
        ended.inspect(|session| session.streams.lock().close());
        Ok(())
    }

    async fn create_stream(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, SessionGone> {
        let mut events = self.deliver(id, message).await?;
        let priming = events.next().await;
        let first = timeout(HEAD_WAIT, events.next()).await.ok().flatten();
        Ok(stream::iter(priming.into_iter().chain(first)).chain(events))
    }

    async fn accept_message(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<(), SessionGone> {
        self.deliver(id, message).await.map(drop)
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, SessionGone> {
        Ok(self.find(id)?.streams.lock().listen())
    }

    async fn resume(
        &self,
        id: &SessionId,
        last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, SessionGone> {
        Ok(self.find(id)?.streams.lock().resume(&last_event_id))
    }
}

/// A session, as its handler sees it.
pub(super) struct SessionTransport {
    received: mpsc::Receiver<Box<ClientJsonRpcMessage>>,
    streams: Arc<Mutex<Streams>>,
    idle: Pin<Box<Sleep>>,
}

impl Transport<RoleServer> for SessionTransport {
    type Error = Infallible;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.streams.lock().send(message);
        future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            tokio::select! {
                biased;
                message = self.received.recv() => return message.map(|message| *message),
                () = &mut self.idle => {}
            }
            let expiry = self.streams.lock().idle_since() + IDLE_LIMIT;
            if expiry <= Instant::now() {
                tracing::debug!("ended a session that was idle");
                return None;
            }
            self.idle.as_mut().reset(expiry);
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.streams.lock().close();
        Ok(())
    }
}
