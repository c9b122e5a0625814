use std::hash::Hash;

use serde::Serialize;
use tower_classify::Fingerprint;

use crate::{
    hash::hash,
    history::{Kind, Learned},
};

/// A response as the guard sees it. See [`LoopGuardLayer::replies`](crate::LoopGuardLayer::replies).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Reply {
    kind: Kind,
    content: Option<u64>,
    replayed: bool,
    interim: bool,
    pub(crate) tokens: u64,
    pub(crate) cost: u64,
}

impl Reply {
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            kind,
            content: Some(0),
            replayed: false,
            interim: false,
            tokens: 0,
            cost: 0,
        }
    }

    /// The part of the response that tells whether a read's result changed. Leave out what is
    /// fresh each time, such as a request id. A write's result is looked at only if it is
    /// [repeatable](crate::Call::repeatable).
    pub fn content(mut self, content: &(impl Serialize + ?Sized)) -> Self {
        if self.kind != Kind::Write {
            self.content = Fingerprint::of(content).ok().map(|hash| hash.to_u64());
        }
        self
    }

    /// Like [`content`](Self::content), but by `Hash`, as in [`Call::hashed`](crate::Call::hashed).
    pub fn hashed(mut self, content: impl Hash) -> Self {
        if self.kind != Kind::Write {
            self.content = Some(hash(content));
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

    pub(crate) fn learned(self) -> Learned {
        match self.content {
            _ if self.interim => Learned::Nothing,
            None => Learned::Nothing,
            Some(content) if self.kind == Kind::Read => Learned::Read(content),
            Some(content) if self.replayed => Learned::Replayed(content),
            Some(content) => Learned::Written(content),
        }
    }
}

/// Describes a response to the guard. Closures implement it.
#[diagnostic::on_unimplemented(
    note = "the response `{Res}` must be `Serialize`, unless a closure describes it to the layer"
)]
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
