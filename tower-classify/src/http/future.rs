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
    Buffered, ErrorResponse, HttpClassifyLayer, HttpResponse, RedirectWatch, WithBody,
    seen::Seen,
    status, transport,
    verdict::{Verdict, earlier_verdict},
};
use crate::{BoxError, Failure};

/// What the meaning of a response depends on in its request.
pub(super) struct RequestFacts {
    pub(super) keyed: bool,
    /// Whether the request has an effect, and its client may go on to another URL afterwards.
    pub(super) redirectable: bool,
    /// Whether it has an effect, and middleware beneath may follow a redirect without a trace.
    pub(super) hides_redirects: bool,
    pub(super) redirects: Option<RedirectWatch>,
}

impl RequestFacts {
    fn failure_of(&self, error: BoxError) -> Failure {
        let failure = transport::classify(error, self.redirectable);
        if self.hides_redirects {
            failure.after_effect()
        } else {
            failure
        }
    }

    /// If so, the status is that of a later request, and ours was carried out.
    pub(super) fn was_redirected(&self) -> bool {
        self.hides_redirects || self.redirects.as_ref().is_some_and(RedirectWatch::went_on)
    }
}

pin_project! {
    /// The future of [`HttpClassify`](super::HttpClassify).
    pub struct HttpClassifyFuture<F, B: Body> {
        #[pin]
        inner: F,
        // Boxed, because few responses have to wait for their body, and every future is moved.
        response: Option<Box<Response<Buffered<B>>>>,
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
        let (rules, facts) = (&*this.rules, this.facts);

        let mut response = match this.response.take() {
            Some(response) => *response,
            None => {
                let Poll::Ready(result) = this.inner.poll(cx) else {
                    facts
                        .redirects
                        .iter_mut()
                        .for_each(RedirectWatch::on_pending);
                    return Poll::Pending;
                };
                let mut response = result.map_err(|error| facts.failure_of(error.into()))?;
                if is_success(&response, rules) {
                    // A layer beneath may have made a success of a failure.
                    response.extensions_mut().remove::<Failure>();
                    return Poll::Ready(Ok(response.hand_on(Buffered::new)));
                }
                let is_classified = earlier_verdict(&Seen::head(&response), rules, facts).is_some();
                if let Some(watch) = &mut facts.redirects {
                    watch.on_response(response.target(), is_classified);
                }
                if rules.passes_responses && is_classified {
                    if facts.was_redirected()
                        && let Some(failure) = response.extensions_mut().get_mut::<Failure>()
                    {
                        *failure = failure.clone().after_effect();
                    }
                    return Poll::Ready(Ok(response.hand_on(Buffered::new)));
                }
                if let Some(seen) = all_that_matters(&response, rules)
                    && let Some(verdict) = Verdict::of(&seen, rules, facts)
                {
                    verdict.attach(response.extensions_mut());
                    return Poll::Ready(Ok(response.hand_on(Buffered::new)));
                }
                response.into_http().map(Buffered::new)
            }
        };

        if let Some(ahead) = rules.protocol.read_ahead(response.status(), rules)
            && response.body_mut().poll_fill(cx, ahead.bytes).is_pending()
            && !ahead.timeout.is_zero()
        {
            let start = || Box::pin(sleep(ahead.timeout));
            let timeout = this.timeout.get_or_insert_with(start);
            if timeout.as_mut().poll(cx).is_pending() {
                *this.response = Some(Box::new(response));
                return Poll::Pending;
            }
        }

        let verdict = Verdict::of(&Seen::buffered(&response), rules, facts);
        Poll::Ready(conclude(response, verdict, rules).map(R::from_http))
    }
}

/// An error response that is to be handed on, if there is no more of it to read.
fn all_that_matters<'a>(
    response: &'a impl HttpResponse,
    rules: &HttpClassifyLayer,
) -> Option<Seen<'a>> {
    if !rules.passes_responses || !status::is_error(response.status()) {
        return None;
    }
    let mut seen = Seen::head(response);
    if rules.protocol.read_ahead(seen.status, rules).is_some() {
        seen.body = response.arrived_body()?;
    }
    Some(seen)
}

fn is_success(response: &impl HttpResponse, rules: &HttpClassifyLayer) -> bool {
    rules.protocol.is_success(response.status()) && wrong_content(response, rules).is_none()
}

fn wrong_content(response: &impl HttpResponse, rules: &HttpClassifyLayer) -> Option<Failure> {
    let expected = rules.content_types.as_deref()?;
    status::check_content_type(response.status(), response.headers(), expected)
}

fn conclude<B: Body<Data = Bytes>>(
    mut response: Response<Buffered<B>>,
    verdict: Option<Verdict>,
    rules: &HttpClassifyLayer,
) -> Result<Response<Buffered<B>>, Failure> {
    let failure = match verdict {
        Some(verdict) if rules.passes_responses => {
            verdict.attach(response.extensions_mut());
            return Ok(response);
        }
        Some(verdict) => verdict.failure,
        None => match wrong_content(&response, rules) {
            Some(failure) => failure,
            None => {
                response.extensions_mut().remove::<Failure>();
                rules.protocol.watch(&mut response);
                return Ok(response);
            }
        },
    };
    Err(failure.with_source(ErrorResponse::copy_of(&Seen::buffered(&response))))
}

impl<F, B: Body> fmt::Debug for HttpClassifyFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpClassifyFuture").finish_non_exhaustive()
    }
}
