//! Running such a route's handler, and finding out whether it committed.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::{Request, Response};
use http_body::Body;
use parking_lot::Mutex;
use tower_classify::{
    BoxError, Class, Failure,
    http::{Buffered, Rendered, of_server},
};
use tower_service::Service;
use tower_state_store::SwapStatement;

use super::{Completion, Open, Progress};
use crate::{
    call::InnerService,
    http::{
        capture::keep,
        layer::ServerConfig,
        repeat::{answer, not_known_yet},
    },
    ledger::{Claim, Found, Target},
};

type Outcome<B> = Result<Response<Buffered<B>>, Failure>;

impl ServerConfig {
    pub(in crate::http) async fn run_in_transaction<S, In, Out>(
        &self,
        swap: Arc<dyn SwapStatement>,
        (target, claim): (&Target, &mut Claim<'_>),
        inner: &mut InnerService<S>,
        mut request: Request<In>,
    ) -> Outcome<Out>
    where
        S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>> + Clone,
        Out: Body<Data = Bytes> + Unpin,
    {
        let open = Arc::new(Open {
            claim: claim.delegate(&self.ledger),
            swap,
            progress: Mutex::new(Progress::Untouched),
        });
        let completion = Completion(Some(open.clone()));
        request.extensions_mut().insert(completion);
        let work = async {
            let outcome = inner.call(request).await.map_err(Failure::from_error);
            let outcome = outcome
                .map(|response| response.map(Buffered::new))
                .map_err(of_server);
            self.conclude(&open, (target, claim), outcome).await
        };
        match select(pin!(work), pin!(open.claim.keep_alive())).await {
            Either::Left((outcome, _)) => outcome,
        }
    }

    /// The store is believed and the handler is not, since a commit's answer may have been lost, and
    /// PostgreSQL answers the commit of a failed transaction with no error.
    async fn conclude<B: Body<Data = Bytes> + Unpin>(
        &self,
        open: &Open,
        (target, claim): (&Target, &mut Claim<'_>),
        outcome: Outcome<B>,
    ) -> Outcome<B> {
        let (record, progress) = (open.claim.key, *open.progress.lock());
        let status = outcome.as_ref().ok().map(Response::status);
        let class = match &outcome {
            Ok(response) => self.failure_class(response),
            Err(failure) => Some(failure.class()),
        };
        let is_success = class.is_none() && status.is_some_and(|it| it.as_u16() < 400);
        match progress {
            Progress::Ran(version, recorded) if status == Some(recorded) => {
                if open.claim.look().await.is_ok_and(|it| it == Some(version)) {
                    tracing::debug!(%record, "the transaction has completed the record");
                    claim.forget();
                    return outcome;
                }
            }
            // It may have committed without its record, so a repeat must not run.
            Progress::Untouched if is_success => {
                tracing::error!(%record, "a handler succeeded without using its `Completion`, so a crash could repeat its effect");
                let (response, result) = keep(outcome?, self.ledger.result_limit()).await;
                claim.end(Ok(result)).await;
                return Ok(response);
            }
            _ => {}
        }

        claim.withdraw().await;
        match self
            .ledger
            .find(target)
            .await
            .map(|it| it.filter(Found::stands))
        {
            Ok(Some(found)) => return answer(&found),
            Ok(None) => tracing::debug!(%record, "nothing was committed, so the key is free"),
            Err(error) => return Err(not_known_yet(Duration::ZERO).with_source(error)),
        }
        let not_committed = Failure::retryable("the transaction was not committed");
        match outcome {
            Ok(_) if is_success => Err(not_committed),
            _ if class != Some(Class::Ambiguous) => outcome,
            Ok(mut response) => Err(match response.extensions_mut().remove() {
                Some(Rendered(failure)) => not_committed.with_source(failure),
                None => not_committed,
            }),
            Err(failure) => Err(not_committed.with_source(failure)),
        }
    }
}
