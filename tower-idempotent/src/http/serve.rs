//! A keyed request's way through a server.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, Uri, request::Parts};
use http_body::Body;
use serde_json::value::to_raw_value;
use tower_classify::{
    BoxError, Code, Failure, Fingerprint,
    http::{Buffered, broken_request, of_server},
};
use tower_service::Service;
use tower_state_store::Key;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::{
    capture::{capture, read_ahead},
    future::{is_handling, to_its_end},
    key,
    layer::ServerConfig,
    negotiate::{ask_about_origin, ask_for_plain, is_for_another_origin},
    repeat::answer,
    stored::Stored,
};
use crate::{
    body::{Digest, Json, StoredAction, millis},
    call::InnerService,
    ledger::{Claim, Entered, Found, Target, key_of, record_on_span},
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
        (mut head, mut body): (Parts, Buffered<In>),
    ) -> Result<Response<Buffered<Out>>, Failure>
    where
        S: Service<Request<Buffered<In>>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
        In: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
        Out: Body<Data = Bytes> + Unpin,
    {
        self.read_request(&mut body).await?;
        record_on_span(name.key);
        let matches = matches(name.key, &head, body.bytes());
        let target = self.target(name, matches);

        // A read first, since a write would queue behind the lock of an owner that is committing.
        let mut known = match self.swap {
            Some(_) => Box::pin(self.ledger.find(&target))
                .await?
                .filter(Found::stands),
            None => None,
        };
        let mut has_cleared_up = false;
        let mut claim = loop {
            let found = match known.take() {
                Some(found) => found,
                None => match self.ledger.enter(&target, shown(&head), None).await? {
                    Entered::Claimed(claim) => break claim,
                    Entered::Met(found) => found,
                },
            };
            if is_handling(found.key) {
                let message = "this route is under two idempotency layers: take one of them away";
                return Err(Failure::new(Code::Conflict, message));
            }
            if self.may_clear_up(&found) && !mem::replace(&mut has_cleared_up, true) {
                inner.release();
                Box::pin(self.clear_up(found, &head, body.bytes().clone())).await?;
                inner.ready().await.map_err(Failure::after_effect)?;
                continue;
            }
            let mut response = answer(&found)?;
            if is_for_another_origin(&head.headers, response.headers()) {
                Box::pin(ask_about_origin(&mut inner, head, response.headers_mut())).await;
            }
            return Ok(response);
        };

        ask_for_plain(&mut head.headers, self.is_grpc);
        if self.check.is_some() {
            head.extensions.insert(claim.downstream_key());
        }
        let request = Request::from_parts(head, body);
        match self.swap.clone() {
            Some(swap) => {
                let run = self.run_in_transaction(swap, (&target, &mut claim), &mut inner, request);
                to_its_end(target.key, Box::pin(run).as_mut()).await
            }
            None => to_its_end(target.key, pin!(self.run(&mut claim, &mut inner, request))).await,
        }
    }

    async fn run<S, In, Out>(
        &self,
        claim: &mut Claim<'_>,
        inner: &mut InnerService<S>,
        request: Request<In>,
    ) -> Result<Response<Buffered<Out>>, Failure>
    where
        S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
        Out: Body<Data = Bytes> + Unpin,
    {
        claim.sending();
        let outcome = claim.hold(inner.call(request)).await.map_err(of_server);
        let mut outcome = outcome.map(|response| Stored(response.map(Buffered::new)));
        if let Ok(Stored(response)) = &mut outcome {
            let capture = capture(response, self.ledger.result_limit());
            claim.hold(capture.map(Ok::<_, Failure>)).await?;
        }
        let ending = match &outcome {
            Ok(stored) => (self.failure_class(&stored.0)).map_or_else(|| Ok(stored.to_json()), Err),
            Err(failure) => Err(failure.class()),
        };
        claim.end(ending).await;
        outcome.map(|Stored(response)| response)
    }

    async fn read_request<B>(&self, body: &mut Buffered<B>) -> Result<(), Failure>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let limit = self.max_request_size;
        let in_time = read_ahead(body, limit, REQUEST_WAIT).await.is_some();
        if body.is_whole() {
            Ok(())
        } else if body.has_failed() {
            Err(Box::pin(broken_request(mem::take(body))).await)
        } else if in_time {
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
        let mut action = StoredAction {
            tool: self.name.clone(),
            identity: vec![identity],
            matches: Some(matches),
            lease_ms: self.ledger.lease_ms(),
            keep_ms: Some(millis(self.retention)),
            status_check: self.check.is_some(),
            ..StoredAction::default()
        };
        if self.swap.is_some() {
            self.ledger.bind_to_transaction(&mut action);
        }
        Target::new(key, Arc::new(action))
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

/// All that an operator sees of a request in doubt, since a query or body may hold secrets.
fn shown(head: &Parts) -> Option<Json> {
    to_raw_value(&[head.method.as_str(), uri(head).path()]).ok()
}
