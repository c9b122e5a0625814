use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure};

pin_project! {
    /// The response of an [`Approval`](crate::Approval). An `Auto` call allocates nothing.
    pub struct ResponseFuture<F, T> {
        #[pin]
        kind: Kind<F, T>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, T> {
        Auto { #[pin] response: F },
        Gated { call: BoxFuture<'static, Result<T, Failure>> },
    }
}

impl<F, T> ResponseFuture<F, T> {
    pub(crate) fn auto(response: F) -> Self {
        let kind = Kind::Auto { response };
        Self { kind }
    }

    pub(crate) fn gated(call: impl Future<Output = Result<T, Failure>> + Send + 'static) -> Self {
        let call = Box::pin(call);
        let kind = Kind::Gated { call };
        Self { kind }
    }
}

impl<F, T, E> Future for ResponseFuture<F, T>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::Auto { response } => response.poll(cx).map_err(Failure::from_error),
            KindProjection::Gated { call } => call.as_mut().poll(cx),
        }
    }
}

impl<F, T> fmt::Debug for ResponseFuture<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
