//! The one record that says who listens.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{EventKind, LIFETIME};
use crate::{
    Key, Record, Store, StoreError,
    records::{self, decode, encode},
};

const KEY: Key = Key {
    space: "event_subscribers",
    group: 0,
    id: 0,
};

#[derive(Serialize, Deserialize)]
struct Subscription {
    queue: u64,
    kind: EventKind,
    /// How long it lasts from the record's last write.
    left: Duration,
}

/// The queues that take events of this kind.
pub(super) async fn of(store: &dyn Store, kind: EventKind) -> Result<Vec<u64>, StoreError> {
    let all = live(store.get(KEY).await?.as_ref())?.into_iter();
    let wanted = all.filter(|it| it.kind == kind);
    Ok(wanted.map(|it| it.queue).collect())
}

/// Starts or renews a subscription. Says whether it is new, or had lapsed.
pub(super) async fn add(
    store: &dyn Store,
    queue: u64,
    kinds: &[EventKind],
) -> Result<bool, StoreError> {
    records::update(store, KEY, |record| {
        let mut all = live(record)?;
        let renewed = all.extract_if(.., |it| it.queue == queue && kinds.contains(&it.kind));
        let is_new = renewed.count() < kinds.len();
        all.extend(kinds.iter().map(|&kind| Subscription {
            queue,
            kind,
            left: LIFETIME,
        }));
        Ok((Some(encode(&all).expires_in(LIFETIME)), is_new))
    })
    .await
}

fn live(record: Option<&Record>) -> Result<Vec<Subscription>, StoreError> {
    let Some(record) = record else {
        return Ok(Vec::new());
    };
    let mut all: Vec<Subscription> = match decode(record) {
        // It must not stop every approval. The next renewal writes it afresh.
        Err(error @ StoreError::Unreadable(_)) => {
            tracing::error!(%error, "the list of subscribers is damaged, so no event is queued");
            Vec::new()
        }
        read => read?,
    };
    all.retain_mut(|it| {
        it.left = it.left.saturating_sub(record.age());
        !it.left.is_zero()
    });
    Ok(all)
}
