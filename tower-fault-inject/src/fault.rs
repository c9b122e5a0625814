use std::{fmt, sync::Arc, time::Duration};

use tower_classify::Failure;

/// One way for a call to go wrong.
pub struct Fault<Req, Res>(pub(crate) Arc<Kind<Req, Res>>);

pub(crate) enum Kind<Req, Res> {
    Delay(Duration),
    SlowReply(Duration),
    Hang,
    HangAfterCommit,
    Refuse(Failure),
    LoseReply,
    LateCommit(Duration),
    Garbage(Box<dyn Fn(Res) -> Res + Send + Sync>),
    Duplicate(fn(&Req) -> Req),
    Redeliver(Duration, fn(&Req) -> Req),
}

impl<Req, Res> Fault<Req, Res> {
    /// The request is held back for `time`. If the caller gives up first, it is never sent.
    pub fn delay(time: Duration) -> Self {
        Self::new(Kind::Delay(time))
    }

    /// The call runs, and its answer is held back for `time`.
    pub fn slow_reply(time: Duration) -> Self {
        Self::new(Kind::SlowReply(time))
    }

    /// The request is never sent, and no answer comes.
    pub fn hang() -> Self {
        Self::new(Kind::Hang)
    }

    /// The call runs, and no answer comes.
    pub fn hang_after_commit() -> Self {
        Self::new(Kind::HangAfterCommit)
    }

    /// The request is never sent, and the caller gets `failure`.
    pub fn refuse(failure: Failure) -> Self {
        Self::new(Kind::Refuse(failure))
    }

    /// The call runs, and the caller gets an ambiguous connection reset.
    pub fn lose_reply() -> Self {
        Self::new(Kind::LoseReply)
    }

    /// The caller gets an ambiguous timeout at once, and the request arrives `after` that.
    pub fn late_commit(after: Duration) -> Self {
        Self::new(Kind::LateCommit(after))
    }

    /// The call runs, and the caller gets what `spoil` makes of a successful response.
    pub fn garbage(spoil: impl Fn(Res) -> Res + Send + Sync + 'static) -> Self {
        Self::new(Kind::Garbage(Box::new(spoil)))
    }

    /// The request arrives twice at once. When both have ended, the caller gets the first's answer.
    pub fn duplicate() -> Self
    where
        Req: Clone,
    {
        Self::new(Kind::Duplicate(Req::clone))
    }

    /// The call runs as usual, and a copy of the request arrives `after` it was sent.
    pub fn redeliver(after: Duration) -> Self
    where
        Req: Clone,
    {
        Self::new(Kind::Redeliver(after, Req::clone))
    }

    fn new(kind: Kind<Req, Res>) -> Self {
        Self(Arc::new(kind))
    }

    /// The name of the function that made it.
    pub fn name(&self) -> &'static str {
        match *self.0 {
            Kind::Delay(_) => "delay",
            Kind::SlowReply(_) => "slow_reply",
            Kind::Hang => "hang",
            Kind::HangAfterCommit => "hang_after_commit",
            Kind::Refuse(_) => "refuse",
            Kind::LoseReply => "lose_reply",
            Kind::LateCommit(_) => "late_commit",
            Kind::Garbage(_) => "garbage",
            Kind::Duplicate(_) => "duplicate",
            Kind::Redeliver(..) => "redeliver",
        }
    }
}

impl<Req, Res> Clone for Fault<Req, Res> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Req, Res> fmt::Debug for Fault<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fault").field(&self.name()).finish()
    }
}
