use serde::Serialize;
use tower_classify::Fingerprint;

use crate::history::Outcome;

/// A response as the guard sees it. See [`LoopGuardLayer::replies`](crate::LoopGuardLayer::replies).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Reply {
    is_read: bool,
    content: Option<u64>,
    replayed: bool,
    interim: bool,
    pub(crate) tokens: u64,
    pub(crate) cost: u64,
}

impl Reply {
    pub(crate) fn new(is_read: bool) -> Self {
        Self {
            is_read,
            content: Some(0),
            replayed: false,
            interim: false,
            tokens: 0,
            cost: 0,
        }
    }

    /// The part of the response that tells whether a read's result changed. Leave out what is
    /// fresh each time, such as a request id. A write's result is never looked at.
    pub fn content(self, content: &(impl Serialize + ?Sized)) -> Self {
        self.content_hash(|| Fingerprint::of(content).ok().map(|hash| hash.to_u64()))
    }

    /// Like [`content`](Self::content), with a hash of your own. `None` means that the result
    /// cannot be compared, so that the call is no repeat.
    pub fn content_hash(mut self, hash: impl FnOnce() -> Option<u64>) -> Self {
        if self.is_read {
            self.content = hash();
        }
        self
    }

    /// Marks the stored result of an earlier write, which is no progress however it was worded.
    pub fn replayed(mut self, replayed: bool) -> Self {
        self.replayed = replayed;
        self
    }

    /// Marks a response that is not the final result, such as a request for more input. It is
    /// neither progress nor a repeat.
    pub fn interim(mut self, interim: bool) -> Self {
        self.interim = interim;
        self
    }

    /// Charges the run for the call.
    pub fn charge(mut self, tokens: u64, cost: u64) -> Self {
        (self.tokens, self.cost) = (tokens, cost);
        self
    }

    pub(crate) fn outcome(self) -> Outcome {
        match self.content {
            _ if self.interim => Outcome::Transient,
            None => Outcome::Transient,
            Some(content) if self.is_read => Outcome::Read(content),
            Some(_) if self.replayed => Outcome::Replayed,
            Some(_) => Outcome::Written,
        }
    }
}

/// Describes a response to the guard. Closures implement it.
pub trait ReadReply<Res> {
    /// Fills in `reply` from `response`.
    fn read(&self, response: &Res, reply: Reply) -> Reply;
}

impl<Res, F: Fn(&Res, Reply) -> Reply> ReadReply<Res> for F {
    fn read(&self, response: &Res, reply: Reply) -> Reply {
        self(response, reply)
    }
}

/// The default [`ReadReply`]: all of a read's response is compared.
#[derive(Clone, Copy, Debug)]
pub struct WholeResponse;

impl<Res: Serialize> ReadReply<Res> for WholeResponse {
    fn read(&self, response: &Res, reply: Reply) -> Reply {
        reply.content(response)
    }
}
