use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::Map};
use http::{Request, Response};
use http_body::Body;
use tower_classify::{
    BoxError, Code, Failure, capacity,
    http::{Buffered, Rendered, broken_request},
};
use tower_service::Service;

use super::{
    arguments::bind,
    layer::{Options, Whole},
};
use crate::{ResponseFuture, Unmarked};

/// The service that [`HttpApprovalLayer`](super::HttpApprovalLayer) makes.
#[derive(Clone)]
pub struct HttpApproval<S> {
    pub(super) inner: S,
    pub(super) options: Arc<Options>,
}

impl<S, B, R> Service<Request<B>> for HttpApproval<S>
where
    S: Service<Request<Buffered<B>>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Body<Data = Bytes, Error: Into<BoxError> + Send> + Unpin + Send + 'static,
    R: Send + 'static,
{
    type Response = Response<R>;
    type Error = Failure;
    type Future = ResponseFuture<S::Future, Response<R>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (parts, body) = request.into_parts();
        let action = (self.options.describe)(&parts);
        if action.0.is_none() {
            let request = Request::from_parts(parts, Buffered::new(body));
            return ResponseFuture::auto(self.inner.call(request));
        }
        capacity::release(&mut self.inner);
        let inner = Reassemble(self.inner.clone(), PhantomData);
        let options = self.options.clone();
        ResponseFuture::gated(async move {
            let body = read(body, options.max_body).await?;
            let action = bind(action, &parts, &body, options.show_body.as_deref());
            let gated = action.0.expect("binding keeps an action's risk");
            let gate = options.gate();
            gate.call(inner, (parts, body), *gated, Unmarked).await
        })
    }
}

async fn read<B>(body: B, limit: usize) -> Result<Bytes, Failure>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    let too_large = || {
        let message = format!("a body of more than {limit} bytes cannot be approved");
        Failure::new(Code::TooLarge, message)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut body = Buffered::new(body);
    tower_deadline::within(poll_fn(|cx| body.poll_fill(cx, limit))).await?;
    if body.has_failed() {
        Err(broken_request(body).await)
    } else if body.is_whole() {
        Ok(body.bytes().clone())
    } else {
        Err(too_large())
    }
}

/// Puts an approved request together again. Its trailers were not approved, and are left out.
struct Reassemble<S, B>(S, PhantomData<fn(B)>);

impl<S, B, R> Service<Whole> for Reassemble<S, B>
where
    S: Service<Request<Buffered<B>>, Response = Response<R>, Error: Into<BoxError>>,
    B: Body<Data = Bytes>,
{
    type Response = Response<R>;
    type Error = Failure;
    type Future = Map<S::Future, fn(Result<Response<R>, S::Error>) -> Result<Response<R>, Failure>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.0.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, (parts, body): Whole) -> Self::Future {
        let request = Request::from_parts(parts, Buffered::whole(body, None));
        // A failure that a layer below has already rendered still tells whether the call ran.
        self.0.call(request).map(|result| {
            let mut response = result.map_err(Failure::from_error)?;
            match response.extensions_mut().remove() {
                Some(Rendered(failure)) => Err(failure),
                None => Ok(response),
            }
        })
    }
}

impl<S: Clone, B> Clone for Reassemble<S, B> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<S: fmt::Debug> fmt::Debug for HttpApproval<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpApproval")
            .field("inner", &self.inner)
            .finish_non_exhaustive()
    }
}
