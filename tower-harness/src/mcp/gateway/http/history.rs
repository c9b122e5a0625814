//! A caller's latest events, for a client whose stream broke to take it up again.

use std::{collections::VecDeque, fmt, sync::Arc};

use rmcp::{model::ServerJsonRpcMessage, transport::streamable_http_server::session::SessionId};

const MAX_EVENTS: usize = 4096;
const MAX_BYTES: usize = 24 << 20;

/// Written as `index/stream`. rmcp begins a session's standalone stream with a bare `0`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct EventId {
    /// Zero for the standalone stream.
    pub(super) stream: u64,
    pub(super) index: u64,
}

impl EventId {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (index, stream) = text.split_once('/').unwrap_or((text, "0"));
        Some(Self {
            stream: stream.parse().ok()?,
            index: index.parse().ok()?,
        })
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.stream)
    }
}

#[derive(Clone)]
pub(super) struct Event {
    pub(super) id: EventId,
    pub(super) message: Arc<ServerJsonRpcMessage>,
    pub(super) weight: usize,
}

#[derive(Default)]
pub(super) struct History {
    events: VecDeque<(SessionId, Event)>,
    bytes: usize,
}

impl History {
    pub(super) fn record(&mut self, session: SessionId, event: Event) {
        if event.weight > MAX_BYTES {
            return;
        }
        self.bytes += event.weight;
        while (self.events.len() >= MAX_EVENTS || self.bytes > MAX_BYTES)
            && let Some((_, oldest)) = self.events.pop_front()
        {
            self.bytes -= oldest.weight;
        }
        self.events.push_back((session, event));
    }

    /// What came after `last` on its stream, as far as it is still known.
    pub(super) fn after(&self, session: &SessionId, last: EventId) -> Vec<Event> {
        let follows = |(of, event): &&(SessionId, Event)| {
            event.id.stream == last.stream && event.id.index > last.index && of == session
        };
        let missed = self.events.iter().filter(follows);
        missed.map(|(_, event)| event.clone()).collect()
    }
}
