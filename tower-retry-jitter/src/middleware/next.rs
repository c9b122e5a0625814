use std::{
    mem,
    pin::Pin,
    sync::LazyLock,
    task::{Context, Poll},
};

use http::Extensions;
use reqwest::{Body, Request, Response, Url};
use tokio::{sync::mpsc, task::coop::unconstrained};
use tower_classify::Failure;
use tower_service::Service;

use super::attempt::Attempt;

/// The service at the bottom of a [`LayerMiddleware`](super::LayerMiddleware)'s stack. It stands for
/// the middleware that comes after, and the client.
#[derive(Clone, Debug)]
pub struct NextMiddleware(pub(super) ());

/// The way back to the call that a request belongs to. It travels in the request, and so in its
/// copies, through a `Buffer` and onto other tasks.
#[derive(Clone)]
struct Caller(mpsc::UnboundedSender<Attempt>);

/// Marks a request, so that its attempts arrive in the queue.
pub(super) fn connect(request: Request) -> (Request, mpsc::UnboundedReceiver<Attempt>) {
    let (sender, queue) = mpsc::unbounded_channel();
    let (request, _) = with_extensions(request, |it| it.insert(Caller(sender)));
    (request, queue)
}

impl Service<Request> for NextMiddleware {
    type Response = Response;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Failure>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Box::pin(async move {
            let (request, caller) = with_extensions(request, Extensions::remove);
            let Some(Caller(queue)) = caller else {
                let message = "a layer made a new request; change or clone the one it was given";
                return Err(Failure::fatal(message).never_sent());
            };
            let (attempt, reply) = Attempt::new(request);
            if queue.send(attempt).is_err() {
                return Err(Failure::retryable("the caller has left").never_sent());
            }
            // To yield with the answer at hand would look like a redirect to the layers above.
            let reply = unconstrained(reply).await;
            reply.map_err(|_| Failure::ambiguous("the caller left before the answer came"))?
        })
    }
}

/// reqwest shows a request's extensions only in its conversions. Those would change the URL and the
/// body, so both are set aside.
fn with_extensions<T>(
    mut request: Request,
    change: impl FnOnce(&mut Extensions) -> T,
) -> (Request, T) {
    const VALID: &str = "the stand-in is a valid URL";
    static STAND_IN: LazyLock<Url> = LazyLock::new(|| "http://invalid/".parse().expect(VALID));

    let url = mem::replace(request.url_mut(), STAND_IN.clone());
    let body = request.body_mut().take();
    let mut plain = http::Request::<Body>::try_from(request).expect(VALID);
    let output = change(plain.extensions_mut());
    let mut request = Request::try_from(plain).expect(VALID);
    (*request.url_mut(), *request.body_mut()) = (url, body);
    (request, output)
}
