//! What holds for an action whose risk depends on how its call is worded.
//!
//! Suppose that a refund waits for a person, or was denied, and the model rewords it so that it needs
//! no approval. The gate would never look at that call. So whoever works the risk out asks here first.

use futures_util::future::{try_join, try_join_all};
use serde_json::Value;
use tower_classify::{Code, Failure};
use tower_state_store::{
    Key, Record, StoreError,
    records::{self, decode, encode},
};

use crate::{
    Action, Approvals, Risk, Status,
    proposal::Proposal,
    records::{REQUESTS, Records, SubjectNote},
    refusal,
};

/// For the calls that are alike, the keys of their requests.
const ASKED: &str = "approval-asked";
const MOST_KEPT: usize = 16;

impl Approvals {
    /// The least risk that a call may have, by what people were asked about calls that are the same
    /// or alike. `action` may have any risk but `Auto`.
    #[doc(hidden)]
    pub async fn least_risk(&self, action: Action) -> Result<Risk, Failure> {
        let Some(mut draft) = action.0.map(|gated| gated.draft) else {
            return Ok(Risk::Auto);
        };
        // Or a long text would make the call too large to be recognised.
        if let Some((Value::Object(fields), _)) = &mut draft.arguments {
            fields.retain(|name, _| !draft.free_text.contains(name));
        }
        let proposal = match Proposal::try_from(draft) {
            Err(failure) if failure.code() == Code::TooLarge => return Ok(Risk::Auto),
            proposal => proposal?,
        };
        in_time(self.records.least_risk(&proposal)).await
    }

    /// Lets [`least_risk`](Self::least_risk) find the request that `action` is about to make.
    #[doc(hidden)]
    pub async fn note_asking(&self, action: Action) -> Result<(), Failure> {
        let Some(gated) = action.0 else {
            return Ok(());
        };
        in_time(self.records.note_asking(&gated.draft.try_into()?)).await
    }
}

impl Records {
    async fn least_risk(&self, proposal: &Proposal) -> Result<Risk, StoreError> {
        let mut subjects: Vec<_> = (proposal.subjects().chain(proposal.alike.clone())).collect();
        subjects.sort_unstable();
        subjects.dedup();
        let notes = try_join_all(subjects.into_iter().map(|subject| self.note(subject)));
        let asked = proposal
            .alike
            .iter()
            .map(|&it| self.store.get(asked_key(it)));
        let (notes, asked) = try_join(notes, try_join_all(asked)).await?;

        let (mut least, mut requests) = (Risk::Auto, Vec::new());
        for note in notes.into_iter().flatten() {
            match note {
                // Any risk that takes the call to the gate, which refuses it.
                SubjectNote::Denied(_) => least = Risk::Confirm,
                SubjectNote::Latest(id) => requests.push(id.key),
            }
        }
        for record in asked.iter().flatten() {
            requests.extend(read_keys(record)?);
        }
        requests.sort_unstable();
        requests.dedup();
        for key in requests {
            let Some(ticket) = self.ticket(key).await? else {
                continue;
            };
            match ticket.request.status {
                Status::Used => {}
                Status::Denied => {
                    self.publish(&ticket).await?;
                    least = least.max(Risk::Confirm);
                }
                _ => least = least.max(ticket.request.risk),
            }
        }
        Ok(least)
    }

    async fn note_asking(&self, proposal: &Proposal) -> Result<(), StoreError> {
        let Some(&alike) = proposal.alike.first() else {
            return Ok(());
        };
        // It outlasts a request that is opened just before it is next written.
        let ttl = 2 * self.retention.request + self.retention.taken();
        records::update(&*self.store, asked_key(alike), |held| {
            let mut keys = held.map(read_keys).transpose()?.unwrap_or_default();
            let is_noted = keys.contains(&proposal.key);
            // Calls that only repeat one that waits need not write.
            if is_noted && held.is_some_and(|it| it.age() < self.retention.request) {
                return Ok((None, ()));
            }
            if !is_noted {
                // The first is the one whose request the other wordings share.
                keys.truncate(MOST_KEPT - 1);
                keys.push(proposal.key);
            }
            let keys: Vec<_> = keys.iter().map(Key::to_string).collect();
            Ok((Some(encode(&keys).expires_in(ttl)), ()))
        })
        .await
    }
}

fn asked_key(alike: Key) -> Key {
    Key {
        space: ASKED,
        ..alike
    }
}

fn read_keys(record: &Record) -> Result<Vec<Key>, StoreError> {
    let parse =
        |text: String| Key::parse(REQUESTS, &text).map_err(|_| StoreError::Unreadable(record.key));
    decode::<Vec<String>>(record)?
        .into_iter()
        .map(parse)
        .collect()
}

async fn in_time<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T, Failure> {
    match tower_deadline::within(work).await {
        Ok(done) => done.map_err(refusal::store_failed),
        Err(_) => Err(refusal::store_silent()),
    }
}
