//! A keyed request's way through a server.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, Uri, request::Parts};
use http_body::Body;
use serde_json::value::to_raw_value;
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
    layer::ServerConfig,
    stored::Stored,
};
use crate::{
    body::{Digest, Json, StoredAction, millis},
    call::InnerService,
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

impl ServerConfig {
    /// `None` for a request that passes through.
    pub(super) fn name_of(&self, head: &Parts) -> Result<Option<Name>, Failure> {
        if head.method.is_safe() {
            return Ok(None);
        }
        let text = match key::read(&head.headers) {
            Some(text) => text?,
            None if self.key_required => return Err(key::missing()),
            None => return Ok(None),
        };
        let hash = Fingerprint::of(&(&*self.name, (self.caller)(head), &text))?;
        Ok(Some(Name {
            key: key_of(hash, None),
            identity: to_raw_value(&text).map_err(Failure::from_error)?,
        }))
    }

    pub(super) async fn serve<S, In, Out>(
        self: Arc<Self>,
        mut inner: InnerService<S>,
        name: Name,
        (head, mut body): (Parts, Buffered<In>),
    ) -> Result<Response<Buffered<Out>>, Failure>
    where
        S: Service<Request<Buffered<In>>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
        In: Body<Data = Bytes> + Unpin,
        Out: Body<Data = Bytes> + Unpin,
    {
        self.read_request(&mut body).await?;
        record_on_span(name.key);
        let matches = matches(name.key, &head, body.bytes());
        let target = self.target(name, matches);
        // All that an operator sees of a request in doubt, since a query or body may hold secrets.
        let shown = to_raw_value(&[head.method.as_str(), uri(&head).path()]).ok();

        let mut claim = match self.ledger.enter(&target, shown, None).await? {
            Entered::Claimed(claim) => claim,
            Entered::Met(found) => return answer(&found),
        };
        claim.sending();
        let outcome = claim
            .hold(inner.call(Request::from_parts(head, body)))
            .await;
        let mut outcome = outcome.map(|response| Stored(response.map(Buffered::new)));
        if let Ok(Stored(response)) = &mut outcome {
            let capture = capture(response, self.ledger.result_limit());
            claim.hold(capture.map(Ok::<_, Failure>)).await?;
        }
        let ending = match &outcome {
            Ok(stored) => {
                failure_class(&stored.0).map_or_else(|| Ok(to_raw_value(stored).ok()), Err)
            }
            Err(failure) => Err(failure.class()),
        };
        claim.end(ending).await;
        outcome.map(|Stored(response)| response)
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

    fn target(&self, Name { key, identity }: Name, matches: Digest) -> Target {
        let action = Arc::new(StoredAction {
            tool: self.name.clone(),
            identity: vec![identity],
            matches: Some(matches),
            lease_ms: self.ledger.lease_ms(),
            keep_ms: Some(millis(self.retention)),
            ..StoredAction::default()
        });
        Target::new(key, action)
    }
}

/// This hash only tells apart requests of one caller with one key, so it need not withstand a forger.
fn matches(key: Key, head: &Parts, body: &[u8]) -> Digest {
    let path_and_query = uri(head).path_and_query().map_or("", |it| it.as_str());
    let seed = xxh3_64_with_seed(head.method.as_str().as_bytes(), key.group);
    let seed = xxh3_64_with_seed(path_and_query.as_bytes(), seed);
    Digest(xxh3_128_with_seed(body, seed))
}

/// The target as the client sent it. Axum strips a nested router's prefix.
fn uri(head: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = head.extensions.get::<axum::extract::OriginalUri>() {
        return original;
    }
    &head.uri
}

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
fn failure_class<B>(response: &Response<B>) -> Option<Class> {
    let extensions = response.extensions();
    match extensions.get::<Rendered>() {
        Some(Rendered(failure)) => Some(failure.class()),
        None => extensions.get::<NotRun>().map(|_| Class::Retryable),
    }
}
