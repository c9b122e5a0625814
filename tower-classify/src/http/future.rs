use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::{
    Buffered, ErrorResponse, HttpClassifyLayer, HttpResponse, RedirectWatch, WithBody, status,
    transport,
};
use crate::{BoxError, Class, Failure};

/// What the meaning of a response depends on in its request.
pub(super) struct RequestFacts {
    pub(super) keyed: bool,
    /// Whether the request has an effect, and its client may go on to another URL afterwards.
    pub(super) redirectable: bool,
    pub(super) redirects: Option<RedirectWatch>,
}

pin_project! {
    /// The future of [`HttpClassify`](super::HttpClassify).
    pub struct HttpClassifyFuture<F, B: Body> {
        #[pin]
        inner: F,
        response: Option<Response<Buffered<B>>>,
        timeout: Option<Pin<Box<Sleep>>>,
        rules: HttpClassifyLayer,
        facts: RequestFacts,
    }
}

impl<F, B: Body> HttpClassifyFuture<F, B> {
    pub(super) fn new(inner: F, rules: HttpClassifyLayer, facts: RequestFacts) -> Self {
        Self {
            inner,
            response: None,
            timeout: None,
            rules,
            facts,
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
        let (rules, redirects) = (&*this.rules, &mut this.facts.redirects);

        let mut response = match this.response.take() {
            Some(response) => response,
            None => {
                let Poll::Ready(result) = this.inner.poll(cx) else {
                    redirects.iter_mut().for_each(RedirectWatch::on_pending);
                    return Poll::Pending;
                };
                let response = result
                    .map_err(|error| transport::classify(error.into(), this.facts.redirectable))?;
                if let Some(watch) = redirects {
                    watch.on_response(response.target());
                }
                response.into_http().map(Buffered::new)
            }
        };

        if let Some(ahead) = rules
            .protocol
            .read_ahead(&response, !rules.passes_responses)
            && response.body_mut().poll_fill(cx, ahead.bytes).is_pending()
        {
            let start = || Box::pin(sleep(ahead.timeout));
            let timeout = this.timeout.get_or_insert_with(start);
            if timeout.as_mut().poll(cx).is_pending() {
                *this.response = Some(response);
                return Poll::Pending;
            }
        }

        let mut failure = rules.protocol.classify(&response, this.facts.keyed);
        if redirects.as_ref().is_some_and(RedirectWatch::went_on) {
            // The status is that of a later request: ours was carried out.
            failure = failure.map(Failure::after_effect);
        }
        if let Some(earlier) = response.extensions_mut().remove::<Failure>() {
            failure = failure.map(|failure| with_caution_of(&earlier, failure));
        }
        Poll::Ready(conclude(response, failure, rules).map(R::from_http))
    }
}

/// A layer may have changed the response since an earlier verdict, so only its caution is kept.
fn with_caution_of(earlier: &Failure, mut failure: Failure) -> Failure {
    if earlier.class() == Class::Ambiguous {
        failure = failure.after_effect();
    }
    if !earlier.allows_retries() {
        failure = failure.without_retries();
    }
    failure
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
        body: body.bytes().clone(),
    }))
}

impl<F, B: Body> fmt::Debug for HttpClassifyFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpClassifyFuture").finish_non_exhaustive()
    }
}
