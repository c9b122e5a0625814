use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tower_state_store::{Key, Record, StoreError, Version, records};

use super::{Doubt, Ledger};
use crate::{
    body::{Body, millis},
    transition::{Admission, Reopening, Status, key_is_kept},
    uptime,
};

/// A record, read and aged, with what it means for the call that looked it up.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) key: Key,
    pub(crate) version: Version,
    pub(crate) body: Box<Body>,
    /// For how long the state has held, at least.
    pub(crate) quiet: Duration,
    /// The same, by the most cautious clock. It decides when "not applied" counts.
    pub(super) settled: Duration,
    /// For how long it has been in doubt, which may be since before its lease ended.
    pub(super) open: Duration,
    pub(crate) began_at: SystemTime,
    pub(crate) read_at: SystemTime,
    /// How long ago its downstream key was first sent, at most.
    pub(super) key_age: Option<Duration>,
    pub(crate) admission: Admission,
    /// Whether the call has the values that the action was sent with.
    pub(super) matches: bool,
    /// Whether the call matched as the original of an edit.
    pub(crate) as_original: bool,
    /// Whether the call knows the recipe that the record was made by.
    pub(crate) knows_recipe: bool,
    /// The fields in which the call differs, as far as they can be named.
    pub(crate) differing: Vec<String>,
    /// What later calls have done to it, and the tool of the one that says most.
    pub(crate) reopening: (Reopening, String),
    /// Whether the action has a record under another recipe too.
    pub(crate) has_rival: bool,
}

impl Found {
    /// Whether the record is in the call's way.
    pub(crate) fn stands(&self) -> bool {
        self.admission != Admission::Run
    }

    /// Whether a call that reopens it was claimed after it. Sent again, it might land after that one.
    pub(crate) fn is_overtaken(&self) -> bool {
        self.reopening.0 != Reopening::None
    }

    /// Whether a resend is safe, if the downstream keeps keys for `lifetime`.
    pub(crate) fn can_resend(&self, lifetime: Duration) -> bool {
        let lifetime =
            (self.body.action.resend_ms).map(|then| lifetime.min(Duration::from_millis(then)));
        let is_kept = self
            .key_age
            .zip(lifetime)
            .is_some_and(|(age, lifetime)| key_is_kept(age, lifetime));
        is_kept && !self.is_overtaken() && !self.has_rival
    }
}

impl Ledger {
    pub(super) async fn fetch(&self, key: Key) -> Result<Option<Record>, StoreError> {
        let asked = Instant::now();
        let record = self.store().get(key).await?;
        Ok(record.inspect(|record| self.0.clock.observe(asked, record.read_at)))
    }

    pub(super) async fn read(&self, key: Key) -> Result<Option<Found>, StoreError> {
        self.fetch(key)
            .await?
            .map(|record| self.decode(&record))
            .transpose()
    }

    pub(super) fn decode(&self, record: &Record) -> Result<Found, StoreError> {
        let mut body: Box<Body> = records::decode(record)?;
        let written = body.state;
        let before = Duration::from_millis(body.aged_ms.take().unwrap_or(0));
        let age = self.0.clock.least_age(record).saturating_add(before);
        let steady = (body.uptime.and_then(uptime::since))
            .map_or(age, |steady| steady.saturating_add(before).min(age));
        let lease = body.action.lease();
        let (state, open) = written.aged(age, body.silence_ms.map_or(lease, Duration::from_millis));
        let lapse = if state == written {
            Duration::ZERO
        } else {
            lease
        };
        let sending = lapse.max(Duration::from_millis(body.lease_left_ms.unwrap_or(0)));
        body.state = state;
        body.lease_left_ms = Some(millis(sending.saturating_sub(steady))).filter(|&ms| ms > 0);
        body.doubt = match (written, body.state) {
            (Status::InDoubt, _) if body.spell.is_none() => Doubt::Told,
            (Status::Running, Status::InDoubt) => Doubt::Untold,
            _ => Doubt::None,
        };
        let began_at = (body.began_ms.map(Duration::from_millis))
            .and_then(|began| SystemTime::UNIX_EPOCH.checked_add(began))
            .unwrap_or(record.created_at);
        Ok(Found {
            key: record.key,
            version: record.entry.version,
            body,
            quiet: age.saturating_sub(lapse),
            settled: steady.saturating_sub(sending),
            open,
            began_at,
            read_at: record.read_at,
            key_age: self.0.clock.most_between(began_at, record.read_at),
            admission: Admission::Conflict,
            matches: false,
            as_original: false,
            knows_recipe: true,
            differing: Vec::new(),
            reopening: (Reopening::None, String::new()),
            has_rival: false,
        })
    }
}
