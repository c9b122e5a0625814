use std::{
    future::ready,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower_classify::{BoxError, Failure, capacity, http::Buffered};
use tower_service::Service;

use super::{Completion, ServerFuture, layer::ServerConfig};
use crate::call::InnerService;

/// The service of [`ServerIdempotentLayer`](super::ServerIdempotentLayer).
#[derive(Clone, Debug)]
pub struct ServerIdempotent<S> {
    pub(super) inner: S,
    pub(super) config: Arc<ServerConfig>,
}

impl<S, In, Out> Service<Request<In>> for ServerIdempotent<S>
where
    S: Service<Request<Buffered<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    In: Body<Data = Bytes, Error: Into<BoxError> + Send> + Unpin + Send + 'static,
    Out: Body<Data = Bytes, Error: Send> + Unpin + Send + 'static,
{
    type Response = Response<Buffered<Out>>;
    type Error = Failure;
    type Future = ServerFuture<Self::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.inner.poll_ready(cx).map_err(Failure::from_ready_error)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        match self.config.name_of(&head) {
            Ok(None) => {}
            Ok(Some(name)) => {
                let request = (head, Buffered::new(body));
                let inner = InnerService::take(&mut self.inner);
                let work = self.config.clone().serve(inner, name, request);
                return ServerFuture::new(Box::pin(work), Some(self.config.tasks.clone()));
            }
            Err(failure) => {
                capacity::release(&mut self.inner);
                return ServerFuture::new(Box::pin(ready(Err(failure))), None);
            }
        }
        if self.config.swap.is_some() {
            head.extensions.insert(Completion::UNKEYED);
        }
        let response = self
            .inner
            .call(Request::from_parts(head, Buffered::new(body)));
        let response = async {
            Ok(response
                .await
                .map_err(Failure::from_error)?
                .map(Buffered::new))
        };
        ServerFuture::new(Box::pin(response), None)
    }
}
