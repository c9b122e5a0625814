use std::fmt;

use bytes::Bytes;
use http_body::Body;
use http_body_util::{
    Empty, Full, StreamBody,
    combinators::{BoxBody, UnsyncBoxBody},
};
use tower_classify::http::Buffered;

/// A request body that the HTTP presets can take.
#[diagnostic::on_unimplemented(
    note = "box it with `BodyExt::boxed`, or switch on the feature `axum`, `grpc` or `reqwest`"
)]
pub trait ReplayBody: Body<Data = Bytes> + Unpin + Sized {
    /// How a body of this type is made again.
    const REPLAY: Replay<Self>;
}

/// How a request body is made again for a further attempt.
#[non_exhaustive]
pub enum Replay<B: Body> {
    /// It is in memory, and this copies it.
    Clone(fn(&B) -> B),
    /// It is read before the first attempt, and this makes a body of what was read.
    Rebuild(fn(Buffered<B>) -> B),
    /// It cannot be, so the request is sent once.
    Never,
}

impl<B: Body> fmt::Debug for Replay<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Clone(_) => "Clone",
            Self::Rebuild(_) => "Rebuild",
            Self::Never => "Never",
        })
    }
}

impl ReplayBody for Full<Bytes> {
    const REPLAY: Replay<Self> = Replay::Clone(Self::clone);
}

impl ReplayBody for Empty<Bytes> {
    const REPLAY: Replay<Self> = Replay::Clone(Self::clone);
}

impl ReplayBody for String {
    const REPLAY: Replay<Self> = Replay::Clone(Self::clone);
}

impl<E: Send + Sync + 'static> ReplayBody for BoxBody<Bytes, E> {
    const REPLAY: Replay<Self> = Replay::Rebuild(Self::new);
}

impl<E: Send + 'static> ReplayBody for UnsyncBoxBody<Bytes, E> {
    const REPLAY: Replay<Self> = Replay::Rebuild(Self::new);
}

impl<S> ReplayBody for StreamBody<S>
where
    Self: Body<Data = Bytes> + Unpin,
{
    const REPLAY: Replay<Self> = Replay::Never;
}

#[cfg(feature = "axum")]
impl ReplayBody for axum::body::Body {
    const REPLAY: Replay<Self> = Replay::Rebuild(Self::new);
}

#[cfg(feature = "grpc")]
impl ReplayBody for tonic::body::Body {
    const REPLAY: Replay<Self> = Replay::Rebuild(Self::new);
}

#[cfg(feature = "reqwest")]
impl ReplayBody for reqwest::Body {
    // reqwest follows a 307 only with a body that it knows to be in memory.
    const REPLAY: Replay<Self> = Replay::Rebuild(|read| {
        if read.is_whole() && read.trailers().is_none() {
            read.bytes().clone().into()
        } else {
            Self::wrap(read)
        }
    });
}
