use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Body;
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use super::{
    Buffered, ErrorResponse, HttpClassifyLayer, HttpResponse, RedirectWatch, WithBody, declared,
    protocol::Protocol, status, transport,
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
    fn was_redirected(&self) -> bool {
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
                let is_classified = is_classified(&response, rules, facts);
                if let Some(watch) = &mut facts.redirects {
                    watch.on_response(response.target(), is_classified);
                }
                if rules.passes_responses && is_classified {
                    if let Some(failure) = response.extensions_mut().get_mut::<Failure>()
                        && facts.was_redirected()
                    {
                        *failure = failure.clone().after_effect();
                    }
                    return Poll::Ready(Ok(response.hand_on(Buffered::new)));
                }
                response.into_http().map(Buffered::new)
            }
        };

        if let Some(ahead) = rules.protocol.read_ahead(&response, rules)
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

        let failure = verdict(&mut response, rules, facts);
        Poll::Ready(conclude(response, failure, rules).map(R::from_http))
    }
}

/// The extension that says what the [`Failure`] beside it was read from. The first layer that sees
/// a response classifies it, and the others take its word while this still describes the response.
#[derive(Clone, PartialEq)]
struct Classified {
    protocol: Protocol,
    status: StatusCode,
    headers: usize,
    keyed: bool,
}

impl Classified {
    fn new(response: &impl HttpResponse, rules: &HttpClassifyLayer, facts: &RequestFacts) -> Self {
        Self {
            protocol: rules.protocol,
            status: response.status(),
            headers: response.headers().len(),
            keyed: facts.keyed,
        }
    }
}

fn is_classified(
    response: &impl HttpResponse,
    rules: &HttpClassifyLayer,
    facts: &RequestFacts,
) -> bool {
    let extensions = response.extensions();
    extensions.get::<Failure>().is_some()
        && extensions.get() == Some(&Classified::new(response, rules, facts))
}

fn is_success(response: &impl HttpResponse, rules: &HttpClassifyLayer) -> bool {
    rules.protocol.is_success(response.status()) && wrong_content(response, rules).is_none()
}

fn wrong_content(response: &impl HttpResponse, rules: &HttpClassifyLayer) -> Option<Failure> {
    let expected = rules.content_types.as_deref()?;
    status::check_content_type(response.status(), response.headers(), expected)
}

/// The failure that a response amounts to, as far as it was read.
fn verdict<B: Body<Data = Bytes>>(
    response: &mut Response<Buffered<B>>,
    rules: &HttpClassifyLayer,
    facts: &RequestFacts,
) -> Option<Failure> {
    let is_classified = is_classified(response, rules, facts);
    let mut failure = match response.extensions_mut().remove::<Failure>() {
        Some(earlier) if is_classified => earlier,
        earlier => {
            let failure = rules.protocol.classify(response, facts.keyed)?;
            let failure = declared::apply(rules.declaration.as_ref(), response, failure);
            match earlier {
                // A layer has changed the response since that verdict.
                Some(earlier) => failure.with_caution_of(&earlier),
                None => failure,
            }
        }
    };
    if facts.was_redirected() {
        failure = failure.after_effect();
    }
    if rules.passes_responses {
        let classified = Classified::new(response, rules, facts);
        response.extensions_mut().insert(classified);
    }
    Some(failure)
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
        None => match wrong_content(&response, rules) {
            Some(failure) => failure,
            None => {
                rules.protocol.watch(&mut response);
                return Ok(response);
            }
        },
    };
    let (head, body) = response.into_parts();
    Err(failure.with_source(ErrorResponse::new(head.status, head.headers, &body)))
}

impl<F, B: Body> fmt::Debug for HttpClassifyFuture<F, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpClassifyFuture").finish_non_exhaustive()
    }
}
