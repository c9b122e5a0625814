use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderMap, Request};
use tower_classify::http::{Buffered, HttpRequest};

use super::{Replay, ReplayBody};

/// Which bodies are kept for a further attempt.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub(super) limit: usize,
    /// Whether to take a body of unknown length if all of it is there at once. That is the only way
    /// to tell a unary gRPC call from a stream.
    pub(super) unless_it_waits: bool,
}

impl Record {
    fn fits(self, length: Option<u64>) -> bool {
        length.is_some_and(|length| length <= self.limit as u64)
    }
}

/// A request that the HTTP presets can send again.
#[diagnostic::on_unimplemented(note = "`reqwest::Request` needs the feature `reqwest`")]
pub trait ReplayRequest: HttpRequest + Sized {
    /// The future of [`record`](Self::record).
    type Recording: Future<Output = Self> + Unpin;

    /// Reads the body, if that is needed to copy it.
    fn record(self, record: Record) -> Self::Recording;

    /// A copy of a recorded request, unless its body is too large or a stream.
    fn replay(&self, record: Record) -> Option<Self>;
}

/// The extension that holds what was read of a body, once that is all of it.
#[derive(Clone)]
struct Recorded {
    bytes: Bytes,
    trailers: Option<HeaderMap>,
}

impl<B: ReplayBody> ReplayRequest for Request<B> {
    type Recording = Recording<B>;

    fn record(mut self, record: Record) -> Recording<B> {
        // A layer in between may have changed the body since another retry layer read it.
        self.extensions_mut().remove::<Recorded>();
        let length = self.body().size_hint().exact();
        let state = match B::REPLAY {
            Replay::Rebuild(rebuild) if record.fits(length) || record.unless_it_waits => {
                RecordingState::Reading {
                    request: self.map(Buffered::new),
                    rebuild,
                    limit: record.limit,
                    waits: record.fits(length),
                }
            }
            _ => RecordingState::Untouched(self),
        };
        Recording(Some(state))
    }

    fn replay(&self, record: Record) -> Option<Self> {
        let body = match B::REPLAY {
            Replay::Clone(clone) if record.fits(self.body().size_hint().exact()) => {
                clone(self.body())
            }
            Replay::Rebuild(rebuild) => {
                let Recorded { bytes, trailers } = self.extensions().get().cloned()?;
                rebuild(Buffered::whole(bytes, trailers))
            }
            _ => return None,
        };
        let mut copy = Self::new(body);
        *copy.method_mut() = self.method().clone();
        *copy.uri_mut() = self.uri().clone();
        *copy.version_mut() = self.version();
        *copy.headers_mut() = self.headers().clone();
        *copy.extensions_mut() = self.extensions().clone();
        Some(copy)
    }
}

/// The future of [`ReplayRequest::record`] for an [`http::Request`].
pub struct Recording<B: ReplayBody>(Option<RecordingState<B>>);

enum RecordingState<B: ReplayBody> {
    Untouched(Request<B>),
    Reading {
        request: Request<Buffered<B>>,
        rebuild: fn(Buffered<B>) -> B,
        limit: usize,
        waits: bool,
    },
}

impl<B: ReplayBody> Future for Recording<B> {
    type Output = Request<B>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Request<B>> {
        if let Some(RecordingState::Reading {
            request,
            limit,
            waits,
            ..
        }) = &mut self.0
            && request.body_mut().poll_fill(cx, *limit).is_pending()
            && *waits
        {
            return Poll::Pending;
        }
        Poll::Ready(match self.0.take().expect("polled after completion") {
            RecordingState::Untouched(request) => request,
            RecordingState::Reading {
                mut request,
                rebuild,
                ..
            } => {
                let body = request.body();
                if body.is_whole() {
                    let (bytes, trailers) = (body.bytes().clone(), body.trailers().cloned());
                    request
                        .extensions_mut()
                        .insert(Recorded { bytes, trailers });
                }
                request.map(rebuild)
            }
        })
    }
}

impl<B: ReplayBody> fmt::Debug for Recording<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording").finish_non_exhaustive()
    }
}

#[cfg(feature = "reqwest")]
impl ReplayRequest for reqwest::Request {
    type Recording = std::future::Ready<Self>;

    fn record(self, _: Record) -> Self::Recording {
        std::future::ready(self)
    }

    fn replay(&self, record: Record) -> Option<Self> {
        let length = self
            .body()
            .map_or(Some(0), |body| Some(body.as_bytes()?.len() as u64));
        record.fits(length).then(|| self.try_clone())?
    }
}
