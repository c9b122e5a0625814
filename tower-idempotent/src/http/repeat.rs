//! What a request gets when its key has a record.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body::Body;
use tower_classify::{Code, Failure, http::Buffered};

use super::{layer::ServerConfig, stored::Stored};
use crate::{
    DownstreamKey, Inquiry, ResponseFuture, Status, Verdict, body::Json, ledger::Found,
    transition::Admission, wait::at_most,
};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A status check, whose response is already as it is stored, if it can be.
pub(super) type Check =
    Arc<dyn Fn(Inquiry<Request<Bytes>>) -> ResponseFuture<Verdict<Json>> + Send + Sync>;

pub(super) fn answer<B: Body<Data = Bytes>>(
    found: &Found,
) -> Result<Response<Buffered<B>>, Failure> {
    match found.answer::<Stored<B>>(None) {
        Ok(mut response) => {
            response.mark_replayed();
            Ok(response.0)
        }
        Err(failure) => Err(match found.admission {
            Admission::Wait => failure.with_retry_after(SHORTEST_WAIT),
            // The older a doubt is, the less likely is it to end soon.
            Admission::Recover => {
                failure.with_retry_after((found.quiet / 2).clamp(SHORTEST_WAIT, LONGEST_WAIT))
            }
            Admission::Conflict => Failure::new(
                Code::Conflict,
                "this `Idempotency-Key` was used with another method, target or body",
            ),
            _ => failure,
        }),
    }
}

/// The answer while it is not known what became of a key, and a later repeat may find out.
pub(super) fn not_known_yet(wait: Duration) -> Failure {
    let message = "it is not yet known what became of the request with this `Idempotency-Key`";
    Failure::new(Code::InProgress, message).with_retry_after(wait.max(SHORTEST_WAIT))
}

impl ServerConfig {
    /// Whether [`clear_up`](Self::clear_up) may be able to end the record.
    pub(super) fn may_clear_up(&self, found: &Found) -> bool {
        found.may_be_abandoned() || found.admission == Admission::Recover && self.check.is_some()
    }

    /// Tries to end a record that its owner has left open. `Ok` says to look at the key again.
    pub(super) async fn clear_up(
        &self,
        mut found: Found,
        head: &Parts,
        body: Bytes,
    ) -> Result<(), Failure> {
        let ledger = &self.ledger;
        let verdict = match &self.check {
            // The claim's end fences its owner out, so silence is proof enough.
            _ if found.may_be_abandoned() => match ledger.has_heartbeat(&found).await {
                Ok(false) => Verdict::NotApplied,
                Ok(true) | Err(_) => Verdict::Unknown,
            },
            Some(check) => {
                let request = Request::from_parts(head.clone(), body);
                self.ask(check, &found, request).await?
            }
            None => Verdict::Unknown,
        };
        match verdict {
            Verdict::Applied(response) => found.body.succeed(Some(response)),
            Verdict::AppliedWithoutResult => found.body.succeed(None),
            Verdict::NotApplied => (found.body.state, found.body.request) = (Status::NotDone, None),
            Verdict::Unknown => return Err(not_known_yet(SHORTEST_WAIT)),
        }
        tracing::debug!(record = %found.key, state = %found.body.state, "ending a record that its owner left open");
        match ledger.in_time(ledger.end_doubt(&mut found)).await {
            Ok(_) => Ok(()),
            Err(error) => Err(not_known_yet(SHORTEST_WAIT).with_source(error)),
        }
    }

    async fn ask(
        &self,
        check: &Check,
        found: &Found,
        request: Request<Bytes>,
    ) -> Result<Verdict<Json>, Failure> {
        let key = DownstreamKey::new(found.key, found.body.attempt);
        let limit = self.ledger.wait_budget().left();
        let verdict = at_most(limit, check(Inquiry { request, key }).as_mut()).await;
        let settling = found.unsettled(self.settling_time);
        match verdict {
            Some(Ok(Verdict::NotApplied)) if !settling.is_zero() => {
                tracing::debug!(record = %found.key, ?settling, "the status check has found nothing yet");
                Err(not_known_yet(settling))
            }
            Some(Ok(verdict)) => Ok(verdict),
            Some(Err(failure)) => Err(not_known_yet(SHORTEST_WAIT).with_source(failure)),
            None => Ok(Verdict::Unknown),
        }
    }
}
