use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::{
    Buffered, ErrorResponse, HttpClassifyLayer, HttpResponse, WithBody, status, transport,
};
use crate::{BoxError, Failure};

/// What the meaning of a response depends on in its request.
pub(super) struct Asked {
    pub(super) keyed: bool,
    /// Set if the request has an effect, and its client may go on to another URL afterwards.
    pub(super) url: Option<String>,
}

pin_project! {
    /// The future of [`HttpClassify`](super::HttpClassify).
    pub struct HttpClassifyFuture<F, B: Body> {
        #[pin]
        inner: F,
        response: Option<Response<Buffered<B>>>,
        patience: Option<Pin<Box<Sleep>>>,
        redirected: bool,
        rules: HttpClassifyLayer,
        asked: Asked,
    }
}

impl<F, B: Body> HttpClassifyFuture<F, B> {
    pub(super) fn new(inner: F, rules: HttpClassifyLayer, asked: Asked) -> Self {
        Self {
            inner,
            response: None,
            patience: None,
            redirected: false,
            rules,
            asked,
        }
    }
}

impl<F, B, R, E> Future for HttpClassifyFuture<F, B>
where
    F: Future<Output = Result<R, E>>,
    R: HttpResponse<Body = B> + WithBody<Buffered<B>>,
    E: Into<BoxError>,
    B: Body<Data = Bytes> + Unpin,
{
    type Output = Result<R::Output, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (rules, url) = (&*this.rules, this.asked.url.as_deref());

        let mut response = match this.response.take() {
            Some(response) => response,
            None => {
                let response = ready!(this.inner.poll(cx))
                    .map_err(|error| transport::classify(error.into(), url.is_some()))?;
                *this.redirected = url.is_some_and(|url| response.was_redirected_from(url));
                response.into_http().map(Buffered::new)
            }
        };

        if let Some(ahead) = rules
            .protocol
            .read_ahead(&response, !rules.passes_responses)
            && response.body_mut().poll_fill(cx, ahead.bytes).is_pending()
        {
            let start = || Box::pin(sleep(ahead.patience));
            let patience = this.patience.get_or_insert_with(start);
            if patience.as_mut().poll(cx).is_pending() {
                *this.response = Some(response);
                return Poll::Pending;
            }
        }

        let mut failure = rules.protocol.classify(&response, this.asked.keyed);
        if *this.redirected {
            // The status is that of a later request: ours was carried out.
            failure = failure.map(Failure::after_effect);
        }
        // Only this is kept of an earlier verdict, since a layer may have changed the response.
        let earlier = response.extensions_mut().remove::<Failure>();
        if earlier.is_some_and(|earlier| !earlier.allows_retries()) {
            failure = failure.map(Failure::without_retries);
        }
        Poll::Ready(conclude(response, failure, rules).map(R::from_http))
    }
}

fn conclude<B: Body<Data = Bytes>>(
    mut response: Response<Buffered<B>>,
    failure: Option<Failure>,
    rules: &HttpClassifyLayer,
) -> Result<Response<Buffered<B>>, Failure> {
    let failure = match failure {
        Some(failure) if rules.passes_responses => {
            response.extensions_mut().insert(failure);
            return Ok(response);
        }
        Some(failure) => failure,
        None => {
            let expected = rules.content_types.as_deref().unwrap_or_default();
            match status::check_content_type(response.status(), response.headers(), expected) {
                Some(failure) => failure,
                None => return Ok(response),
            }
        }
    };
    let (mut head, body) = response.into_parts();
    head.headers
        .extend(body.trailers().cloned().unwrap_or_default());
    Err(failure.with_source(ErrorResponse {
        status: head.status,
        headers: head.headers,
        body: body.bytes(),
    }))
}

impl<F, B: Body> fmt::Debug for HttpClassifyFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpClassifyFuture").finish_non_exhaustive()
    }
}
