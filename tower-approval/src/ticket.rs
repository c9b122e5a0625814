use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tower_state_store::{Entry, Key, Record, StoreError, Version, records};

use crate::{Request, Status, records::SUBJECTS};

/// A request as the store holds it.
#[derive(Clone)]
pub(crate) struct Ticket {
    pub(crate) request: Request,
    pub(crate) subject: Key,
    /// Where a denial goes too, for the calls that are alike.
    pub(crate) alike: Option<Key>,
    pub(crate) version: Version,
    pub(crate) age: Duration,
    /// The store's time when this was read.
    pub(crate) now: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Body<R> {
    #[serde(flatten)]
    request: R,
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    alike: Option<String>,
}

impl Ticket {
    /// What would replace this ticket, with another request in it.
    pub(crate) fn succeeded_by(&self, request: Request) -> Self {
        Self {
            request,
            subject: self.subject,
            alike: self.alike,
            version: Version::fresh(),
            age: Duration::ZERO,
            now: self.now,
        }
    }

    pub(crate) fn with_status(&self, status: Status) -> Self {
        let request = self.request.clone();
        self.succeeded_by(Request { status, ..request })
    }

    /// Dates a pending request by the store's clock. It is written once, before that time is known.
    pub(crate) fn stamp(&mut self, written_at: SystemTime) {
        let request = &mut self.request;
        let lifetime = request.expires_at.duration_since(request.requested_at);
        request.requested_at = written_at;
        request.expires_at = written_at + lifetime.unwrap_or_default();
    }

    pub(crate) fn entry(&self) -> Entry {
        let mut entry = records::encode(&Body {
            request: &self.request,
            subject: self.subject.to_string(),
            alike: self.alike.map(|key| key.to_string()),
        });
        entry.version = self.version;
        entry
    }

    pub(crate) fn read(record: &Record) -> Result<Self, StoreError> {
        let Body {
            request,
            subject,
            alike,
        } = records::decode(record)?;
        let key = |text: String| {
            Key::parse(SUBJECTS, &text).map_err(|_| StoreError::Unreadable(record.key))
        };
        let mut ticket = Self {
            request,
            subject: key(subject)?,
            alike: alike.map(key).transpose()?,
            version: record.entry.version,
            age: record.age(),
            now: record.read_at,
        };
        if ticket.request.status == Status::Pending {
            ticket.stamp(record.written_at);
        }
        Ok(ticket)
    }
}
