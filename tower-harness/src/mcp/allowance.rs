//! What one caller may hold at once, so that it cannot take what the others need.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::weight::MAX_TREE_BYTES;

/// The requests in progress on a pair of pipes.
const LINE_REQUESTS: usize = 512;
/// For cancellations and answers, which must pass when the requests are at their limit.
const SPARE_PLACES: usize = 64;
const OUTPUT_BYTES: usize = 64 << 20;
const SUBSCRIPTIONS: usize = 4096;
/// Messages of this weight are bounded by their number alone.
pub(super) const LIGHT_BYTES: usize = 16 << 10;

/// A part of an allowance, which is given back when it is dropped.
pub(super) type Share = OwnedSemaphorePermit;

/// Why a request is turned away for now. Nothing of it has run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Overload {
    Requests,
    Streams,
    Input,
    Output,
}

impl Overload {
    pub(super) fn cause(self) -> &'static str {
        match self {
            Self::Requests => "this caller has too many requests in progress; wait for one",
            Self::Streams => "this caller has too many event streams open; close one",
            Self::Input => "this caller's requests in progress are too large; wait for one",
            Self::Output => "this caller has left too many answers unread; read them",
        }
    }
}

/// What a message is let in as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Request,
    /// It stays open for as long as its client listens.
    Stream,
    Spare,
}

pub(super) struct Allowance {
    requests: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    input: Arc<Semaphore>,
    output: Arc<Semaphore>,
    subscriptions: Arc<Semaphore>,
}

impl Allowance {
    /// Its memory for requests has room for the heaviest that `message_bytes` allows.
    pub(super) fn new(requests: usize, streams: usize, message_bytes: usize) -> Arc<Self> {
        let pool = |size: usize| Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            requests: pool(requests),
            streams: pool(streams),
            spare: pool(SPARE_PLACES),
            input: pool(message_bytes.saturating_add(MAX_TREE_BYTES)),
            output: pool(OUTPUT_BYTES),
            subscriptions: pool(SUBSCRIPTIONS),
        })
    }

    /// For the one peer of a pair of pipes.
    pub(super) fn for_lines(message_bytes: usize) -> Arc<Self> {
        Self::new(LINE_REQUESTS, 0, message_bytes)
    }

    pub(super) fn admit(self: &Arc<Self>, place: Place) -> Result<Admission, Overload> {
        let share = match place {
            Place::Request if self.output.available_permits() == 0 => Err(Overload::Output),
            Place::Request => take(&self.requests, 1).ok_or(Overload::Requests),
            Place::Stream => take(&self.streams, 1).ok_or(Overload::Streams),
            Place::Spare => take(&self.spare, 1).ok_or(Overload::Requests),
        };
        Ok(Admission {
            allowance: self.clone(),
            _place: share?,
            memory: None,
        })
    }

    /// Room for what the caller has yet to read.
    pub(super) fn hold_output(&self, bytes: usize) -> Option<Share> {
        take(&self.output, bytes)
    }

    /// The same, for what must be sent anyway. Once the room is used up, no request is admitted.
    pub(super) fn owe_output(&self, bytes: usize) -> Option<Share> {
        self.hold_output(bytes.min(self.output.available_permits()))
    }
}

/// One message's place and memory, for as long as anything works on it.
pub(super) struct Admission {
    allowance: Arc<Allowance>,
    _place: Share,
    memory: Option<Share>,
}

impl Admission {
    /// Says that the message has grown to `bytes`.
    pub(super) fn weigh(&mut self, bytes: usize) -> Result<(), Overload> {
        let held = self.memory.as_ref().map_or(0, Share::num_permits);
        if bytes > held.max(LIGHT_BYTES) {
            let more = take(&self.allowance.input, bytes - held).ok_or(Overload::Input)?;
            match &mut self.memory {
                Some(memory) => memory.merge(more),
                None => self.memory = Some(more),
            }
        }
        Ok(())
    }

    /// Room for the caller to watch a resource. A long URI counts once for each kibibyte.
    pub(super) fn subscribe(&self, uri: &str) -> Option<Share> {
        take(&self.allowance.subscriptions, 1 + (uri.len() >> 10))
    }
}

fn take(pool: &Arc<Semaphore>, amount: usize) -> Option<Share> {
    let amount = u32::try_from(amount).ok()?;
    pool.clone().try_acquire_many_owned(amount).ok()
}
