//! Tower layers on a client of [reqwest-middleware](reqwest_middleware).
//!
//! Start at [`LayerMiddleware`].

mod attempt;
mod next;

use std::{future::poll_fn, pin::pin, sync::Mutex, task::Poll};

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};
use tower_classify::{BoxError, Failure};
use tower_layer::Layer;
use tower_service::Service;

use attempt::SharedExtensions;
pub use next::NextMiddleware;

/// Runs a stack of tower layers as one middleware, so that `client.get(..).send()` stays as it is.
///
/// ```no_run
/// use std::time::Duration;
/// use tower::ServiceBuilder;
/// use tower_classify::Failure;
/// use tower_deadline::DeadlineLayer;
/// use tower_retry_jitter::{RetryLayer, middleware::LayerMiddleware};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let layers = ServiceBuilder::new()
///     .layer(DeadlineLayer::http(Duration::from_secs(30)))
///     .layer(RetryLayer::http());
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(LayerMiddleware::new(layers))
///     .build();
///
/// match client.get("https://shop.example/orders/7").send().await {
///     Ok(response) => println!("{}", response.status()),
///     Err(error) if error.is_timeout() => println!("too slow"),
///     Err(error) => println!("{}", Failure::from(error).class()),
/// }
/// # }
/// ```
///
/// Middleware that is added before this one runs once for a call, and middleware that is added after
/// it runs for each attempt. An attempt sees the call's extensions as the last attempt left them.
#[derive(Clone, Debug)]
pub struct LayerMiddleware<S> {
    stack: S,
}

impl<S> LayerMiddleware<S> {
    /// Builds the stack, once. All calls share its circuits, budgets and limits.
    pub fn new(layers: impl Layer<NextMiddleware, Service = S>) -> Self {
        let stack = layers.layer(NextMiddleware(()));
        Self { stack }
    }
}

#[async_trait::async_trait]
impl<S> Middleware for LayerMiddleware<S>
where
    S: Service<Request, Response = Response> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    // `next` is borrowed, and a layer may keep its service for ever. So the stack hands each attempt
    // back to this future, which runs it.
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let url = request.url().clone();
        let (request, mut queue) = next::connect(request);
        let extensions = Mutex::new(SharedExtensions::new(extensions));
        let mut attempts = Vec::new();
        let mut call = pin!(call(self.stack.clone(), request));

        let result = poll_fn(|cx| {
            while let Poll::Ready(Some(attempt)) = queue.poll_recv(cx) {
                attempts.push(Box::pin(attempt.run(next.clone(), &extensions)));
            }
            // The attempts go first, so that the stack sees an answer in the poll that brings it.
            attempts.retain_mut(|attempt| attempt.as_mut().poll(cx).is_pending());
            call.as_mut().poll(cx)
        });
        result.await.map_err(|failure| match Error::from(failure) {
            carrier if carrier.is_body() && carrier.url().is_none() => carrier.with_url(url),
            error => error,
        })
    }
}

async fn call<S>(mut stack: S, request: Request) -> Result<Response, Failure>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>>,
{
    let ready = poll_fn(|cx| stack.poll_ready(cx).map_err(Failure::from_ready_error));
    ready.await?;
    stack.call(request).await.map_err(Failure::from_error)
}
