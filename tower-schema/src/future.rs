use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower_classify::{BoxError, Failure};

use crate::{ResultLayer, Select};

pin_project! {
    /// The future of [`CheckArguments`](crate::CheckArguments).
    #[derive(Debug)]
    pub struct ArgumentsFuture<Fut> {
        #[pin]
        call: Option<Fut>,
        refusal: Option<Failure>,
    }
}

impl<Fut> ArgumentsFuture<Fut> {
    pub(crate) fn new(call: Result<Fut, Failure>) -> Self {
        let (call, refusal) = match call {
            Ok(call) => (Some(call), None),
            Err(refusal) => (None, Some(refusal)),
        };
        Self { call, refusal }
    }
}

impl<Fut, Res, E> Future for ArgumentsFuture<Fut>
where
    Fut: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
{
    type Output = Result<Res, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.call.as_pin_mut() {
            Some(call) => call.poll(cx).map_err(Failure::from_error),
            None => Poll::Ready(Err(this.refusal.take().expect("polled after completion"))),
        }
    }
}

pin_project! {
    /// The future of [`CheckResult`](crate::CheckResult).
    #[derive(Debug)]
    pub struct ResultFuture<Fut, F> {
        #[pin]
        call: Fut,
        layer: Arc<ResultLayer<F>>,
    }
}

impl<Fut, F> ResultFuture<Fut, F> {
    pub(crate) fn new(call: Fut, layer: Arc<ResultLayer<F>>) -> Self {
        Self { call, layer }
    }
}

impl<Fut, F, Res, E> Future for ResultFuture<Fut, F>
where
    Fut: Future<Output = Result<Res, E>>,
    E: Into<BoxError>,
    F: Select<Res>,
{
    type Output = Result<Res, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.call.poll(cx)).map_err(Failure::from_error)?;
        Poll::Ready(this.layer.check(&response).map(|()| response))
    }
}
