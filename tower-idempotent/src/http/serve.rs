//! A keyed request's way through a server.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, Uri, request::Parts};
use http_body::Body;
use tower_classify::{
    BoxError, Class, Code, Failure, Fingerprint,
    http::{Buffered, Rendered},
};
use tower_service::Service;
use tower_state_store::Key;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::{
    NotRun,
    capture::{capture, read_ahead},
    key,
    layer::Config,
    stored::{Stored, to_json},
};
use crate::{
    body::{Action, Json, Matches, Sealed, Writer, millis},
    call::Inner,
    ledger::{Entered, Found, Target, key_of, record_on_span},
    transition::Admission,
};

/// How long a request's body may take to arrive.
const REQUEST_WAIT: Duration = Duration::from_secs(60);

/// Which record a request's key names.
pub(super) struct Name {
    key: Key,
    identity: Json,
}

impl Config {
    /// `None` for a request that passes through.
    #[inline]
    pub(super) fn name_of(&self, head: &Parts) -> Result<Option<Name>, Failure> {
        if head.method.is_safe() {
            return Ok(None);
        }
        let text = match key::read(&head.headers) {
            Some(text) => text?,
            None if self.key_required => return Err(key::missing()),
            None => return Ok(None),
        };
        let hash = Fingerprint::of(&(&*self.name, (self.caller)(head), &text))
            .map_err(|error| Failure::fatal("the key has no fingerprint").with_source(error))?;
        Ok(Some(Name {
            key: key_of(hash, None),
            identity: list([&text]),
        }))
    }

    /// The request is boxed, since a future holds a copy of whatever moves through it.
    pub(super) async fn serve<S, In, Out>(
        self: Arc<Self>,
        mut inner: Inner<S>,
        name: Name,
        mut request: Box<(Parts, Buffered<In>)>,
    ) -> Result<Response<Buffered<Out>>, Failure>
    where
        S: Service<Request<Buffered<In>>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
        In: Body<Data = Bytes> + Unpin,
        Out: Body<Data = Bytes> + Unpin,
    {
        self.read_request(&mut request.1).await?;
        let matches = matches(name.key, &request.0, request.1.bytes());
        record_on_span(name.key);
        if let Some(done) = self.ledger.peek(name.key, &self.name, matches) {
            return done.answer(&self.name, None).map(replay);
        }
        let target = self.target(name, matches);
        // All that an operator sees of a request in doubt, since a query or body may hold secrets.
        let shown = list([request.0.method.as_str(), uri(&request.0).path()]);

        let mut claim = self.ledger.claim(&target, Some(shown));
        match claim.enter(&target).await? {
            Entered::Claimed => claim.sending(),
            Entered::Done(done) => return done.answer(&self.name, None).map(replay),
            Entered::Met(found) => return answer(&found),
        }
        let handler = inner.call(Request::from_parts(request.0, request.1));
        let mut outcome = (claim.hold(pin!(handler)).await).map(|it| it.map(Buffered::new));
        if let Ok(response) = &mut outcome {
            let capture = capture(response, self.ledger.result_limit());
            claim.hold(pin!(capture.map(Ok::<_, Failure>))).await?;
        }
        let ending = match &outcome {
            Ok(response) => failure_class(response).map_or_else(|| Ok(to_json(response)), Err),
            Err(failure) => Err(failure.class()),
        };
        claim.end(ending).await;
        outcome
    }

    async fn read_request<B>(&self, body: &mut Buffered<B>) -> Result<(), Failure>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        let limit = self.max_request_size;
        let in_time = read_ahead(body, limit, REQUEST_WAIT).await.is_some();
        if body.is_whole() {
            Ok(())
        } else if in_time && !body.has_failed() {
            let message =
                format!("a request with an `Idempotency-Key` may have {limit} bytes at most");
            Err(Failure::new(Code::TooLarge, message))
        } else {
            Err(Failure::new(
                Code::InvalidArguments,
                "the request's body did not arrive whole",
            ))
        }
    }

    #[inline]
    fn target(&self, Name { key, identity }: Name, matches: Matches) -> Target {
        let action = Box::new(Action {
            tool: self.name.clone(),
            identity: Some(identity),
            matches: Some(matches),
            lease_ms: self.ledger.lease_ms(),
            keep_ms: Some(millis(self.retention)),
            ..Action::default()
        });
        Target {
            key,
            action: Sealed::new(action),
            original: None,
        }
    }
}

/// This hash only tells apart requests of one caller with one key, so it need not withstand a forger.
#[inline]
fn matches(key: Key, head: &Parts, body: &[u8]) -> Matches {
    let path_and_query = uri(head).path_and_query().map_or("", |it| it.as_str());
    let seed = xxh3_64_with_seed(head.method.as_str().as_bytes(), key.group);
    let seed = xxh3_64_with_seed(path_and_query.as_bytes(), seed);
    Matches::new(xxh3_128_with_seed(body, seed))
}

#[inline]
fn list<const N: usize>(texts: [&str; N]) -> Json {
    Json::write(64, |out| out.list(texts, Writer::text))
}

/// The target as the client sent it. Axum strips a nested router's prefix.
#[inline]
fn uri(head: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = head.extensions.get::<axum::extract::OriginalUri>() {
        return original;
    }
    &head.uri
}

#[inline]
fn replay<B: Body>(mut response: Stored<B>) -> Response<Buffered<B>> {
    response.mark_replayed();
    response.0
}

fn answer<B: Body<Data = Bytes>>(found: &Found) -> Result<Response<Buffered<B>>, Failure> {
    match found.answer::<Stored<B>>(None) {
        Ok(response) => Ok(replay(response)),
        Err(failure) => Err(match found.admission {
            Admission::Wait => failure.with_retry_after(Duration::from_secs(1)),
            Admission::Conflict => Failure::new(
                Code::Conflict,
                "this `Idempotency-Key` was used with another method, target or body",
            ),
            _ => failure,
        }),
    }
}

/// The class of a response that is no outcome of the handler's.
#[inline]
fn failure_class<B>(response: &Response<B>) -> Option<Class> {
    let extensions = response.extensions();
    match extensions.get::<Rendered>() {
        Some(Rendered(failure)) => Some(failure.class()),
        None => extensions.get::<NotRun>().map(|_| Class::Retryable),
    }
}
