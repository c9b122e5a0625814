//! A keyed request's way through a server.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, Uri, request::Parts};
use http_body::Body;
use serde::{Serialize, Serializer};
use tower_classify::{
    BoxError, Class, Code, Failure,
    http::{Buffered, Rendered},
};
use tower_service::Service;

use super::{
    NotRun,
    capture::{capture, read_ahead},
    key,
    layer::Config,
    stored::Stored,
};
use crate::{
    Intent,
    body::Json,
    call::Inner,
    ledger::{Entered, Found, Target},
    transition::Admission,
};

/// How long a request's body may take to arrive.
const REQUEST_WAIT: Duration = Duration::from_secs(60);

impl Config {
    /// The request is boxed, since a future holds a copy of whatever moves through it.
    pub(super) async fn serve<S, In, Out>(
        self: Arc<Self>,
        mut inner: Inner<S>,
        mut request: Box<(Parts, Buffered<In>)>,
    ) -> Result<Response<Buffered<Out>>, Failure>
    where
        S: Service<Request<Buffered<In>>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
        In: Body<Data = Bytes> + Unpin,
        Out: Body<Data = Bytes> + Unpin,
    {
        let target = {
            let (head, body) = &mut *request;
            let key = key::read(&head.headers)?;
            let bytes = self.read_request(body).await?;
            self.target(head, &key, &bytes)?
        };
        // All that an operator sees of a request in doubt, since a query or body may hold secrets.
        let shown = Json::of(&(request.0.method.as_str(), uri(&request.0).path())).ok();

        let mut claim = self.ledger.claim(&target, shown);
        match claim.enter(&target).await? {
            Entered::Claimed => claim.sending(),
            Entered::Done(done) => return done.answer(&target, None).map(replay),
            Entered::Met(found) => return answer(&found),
        }
        let handled = {
            let handler = pin!(inner.call(Request::from_parts(request.0, request.1)));
            let work = pin!(async {
                let mut response = Stored::new(handler.await.map_err(Failure::from_error)?);
                capture(&mut response.0, self.ledger.result_limit()).await;
                Ok::<_, Failure>(response)
            });
            claim.hold(work).await
        };
        match handled {
            Ok(response) => {
                match failure_class(&response.0) {
                    Some(class) => claim.fail(class).await,
                    None => claim.succeed(Json::of(&response).ok()).await,
                }
                Ok(response.0)
            }
            Err(failure) => {
                claim.fail(failure.class()).await;
                Err(failure)
            }
        }
    }

    async fn read_request<B>(&self, body: &mut Buffered<B>) -> Result<Bytes, Failure>
    where
        B: Body<Data = Bytes> + Unpin,
    {
        let limit = self.max_request_size;
        let in_time = read_ahead(body, limit, REQUEST_WAIT).await.is_some();
        if body.is_whole() {
            Ok(body.bytes())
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

    fn target(&self, head: &Parts, key: &str, body: &[u8]) -> Result<Target, Failure> {
        let path_and_query = uri(head).path_and_query().map(|it| it.as_str());
        let mut intent = Intent::new(self.name.clone())
            .window(self.retention)
            .identity(key)
            .must_match(&(head.method.as_str(), path_and_query, ByteString(body)));
        intent.naming.secret_caller = Some((self.caller)(head));
        let target = self.ledger.target(intent)?;
        target.record_on_span();
        Ok(target)
    }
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

/// Hashed in one piece, where a slice would be hashed as a list of numbers.
struct ByteString<'a>(&'a [u8]);

impl Serialize for ByteString<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}
