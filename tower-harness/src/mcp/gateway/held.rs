//! Holds a request while a 2026-07-28 client answers the question of an older server.
//!
//! The server waits in the middle of its request, but the client can only be asked by ending its
//! own. Its next request then takes up the one that is held.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    ErrorData,
    model::{InputRequiredResult, ServerResult},
};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{exchange::Exchange, rounds::RoundInput};
use crate::mcp::{presence::Presence, upstream::Question};

const STATE_PREFIX: &str = "tower-harness/held/";
const ANSWER_KEY: &str = "answer";
const MAX_FOR_A_CALLER: usize = 256;
const LIFETIME: Duration = Duration::from_mins(10);

/// Whose request it is, and for which tool, prompt or resource.
#[derive(PartialEq)]
pub(super) struct RequestOwner {
    pub(super) caller: Option<Arc<str>>,
    pub(super) name: String,
}

struct HeldRequest {
    owner: RequestOwner,
    exchange: Exchange,
    answer: oneshot::Sender<Result<Value, ErrorData>>,
    _expiry: AbortOnDropHandle<()>,
    /// It still counts among its caller's requests in progress.
    _admitted: Presence,
}

#[derive(Default)]
pub(super) struct HeldRequests(Arc<Mutex<HashMap<String, HeldRequest>>>);

impl HeldRequests {
    /// A state that nobody can guess, if its caller has room for one more.
    pub(super) fn reserve(&self, owner: &RequestOwner) -> Result<String, ErrorData> {
        let is_own = |held: &&HeldRequest| held.owner.caller == owner.caller;
        let (own, mut random) = (self.0.lock().values().filter(is_own).count(), [0; 16]);
        if own >= MAX_FOR_A_CALLER || getrandom::fill(&mut random).is_err() {
            let message = "the gateway cannot hold another question";
            return Err(ErrorData::internal_error(message, None));
        }
        Ok(format!(
            "{STATE_PREFIX}{:032x}",
            u128::from_le_bytes(random)
        ))
    }

    pub(super) fn hold(
        &self,
        state: String,
        owner: RequestOwner,
        exchange: Exchange,
        Question { request, answer }: Question,
        presence: Presence,
    ) -> ServerResult {
        let (held, key) = (Arc::downgrade(&self.0), state.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            let _ = held.upgrade().map(|held| held.lock().remove(&key));
        });
        let held = HeldRequest {
            owner,
            exchange: exchange.detached(),
            answer,
            _expiry: AbortOnDropHandle::new(expiry),
            _admitted: presence,
        };
        self.0.lock().insert(state.clone(), held);
        let requests = [(ANSWER_KEY.to_owned(), request)].into();
        InputRequiredResult::new(Some(requests), Some(state)).into()
    }

    /// The request that `input` answers, if it is such an answer. Each can be taken up once.
    pub(super) fn resume(
        &self,
        owner: &RequestOwner,
        input: &RoundInput,
    ) -> Result<Option<Exchange>, ErrorData> {
        let Some(state) = input
            .state
            .as_ref()
            .filter(|it| it.starts_with(STATE_PREFIX))
        else {
            return Ok(None);
        };
        let mut requests = self.0.lock();
        let is_own = requests.get(state).is_some_and(|held| held.owner == *owner);
        let held = is_own
            .then(|| requests.remove(state))
            .flatten()
            .ok_or_else(|| {
                let message = "this requestState is spent or unknown; send the request without it";
                ErrorData::invalid_params(message, None)
            })?;
        let answer = input
            .responses
            .as_ref()
            .and_then(|it| it.get(ANSWER_KEY).cloned());
        let unanswered = || ErrorData::internal_error("the client gave no answer", None);
        tracing::debug!("resumed a held request with its client's answer");
        let _ = held.answer.send(answer.ok_or_else(unanswered));
        Ok(Some(held.exchange))
    }
}
