use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure};

pin_project! {
    /// The future of [`Faulty`](crate::Faulty). It allocates only for a fault.
    pub struct ResponseFuture<F, Res> {
        #[pin]
        path: Path<F, Res>,
    }
}

pin_project! {
    #[project = PathProjection]
    enum Path<F, Res> {
        Healthy { #[pin] call: F },
        Faulty { call: BoxFuture<'static, Result<Res, Failure>> },
    }
}

impl<F, Res> ResponseFuture<F, Res> {
    pub(crate) fn healthy(call: F) -> Self {
        let path = Path::Healthy { call };
        Self { path }
    }

    pub(crate) fn faulty(call: BoxFuture<'static, Result<Res, Failure>>) -> Self {
        let path = Path::Faulty { call };
        Self { path }
    }
}

impl<F, Res, E> Future for ResponseFuture<F, Res>
where
    F: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
{
    type Output = Result<Res, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().path.project() {
            PathProjection::Healthy { call } => call.poll(cx).map_err(Failure::from_error),
            PathProjection::Faulty { call } => call.as_mut().poll(cx),
        }
    }
}

impl<F, Res> fmt::Debug for ResponseFuture<F, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
