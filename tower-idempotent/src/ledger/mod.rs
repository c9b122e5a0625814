mod cap;
mod claim;
mod clock;
mod edit;
mod enter;
mod events;
mod found;
mod lease;
mod lookup;
mod operator;
mod order;
mod page;
mod reopen;
mod repeats;
mod resolution;
mod saga;
mod sharing;
mod silence;
mod sweep;
mod target;
#[cfg(feature = "http")]
mod transaction;
mod write;

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::value::to_raw_value;
use tower_classify::{gauge::ToolGauge, warning::WarningLimit};
use tower_state_store::{Store, StoreError};

pub(crate) use self::{
    cap::cap_reached,
    claim::Claim,
    enter::Entered,
    events::Doubt,
    found::Found,
    silence::MARKED,
    target::{Target, record_on_span},
};
pub use self::{
    lease::Lease,
    operator::Settlement,
    page::{Page, PageToken},
    reopen::UnrecordedCall,
    resolution::Resolution,
};
#[cfg(feature = "http")]
pub(crate) use self::{target::key_of, transaction::Delegation};
use crate::{
    LedgerError,
    body::{Json, millis},
    wait::{WaitBudget, at_most},
};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// The record of which actions are running, done or in doubt. Clones share it.
///
/// Set its options before you clone it.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

#[derive(Clone)]
struct Shared {
    store: Arc<dyn Store>,
    lease: Duration,
    retention: Duration,
    max_wait: Duration,
    max_result_size: usize,
    reopenings: Vec<reopen::Rule>,
    in_doubt: Arc<ToolGauge>,
    new_doubts: Arc<WarningLimit>,
    clock: Arc<clock::StoreClock>,
    window_without_run: Duration,
}

impl Ledger {
    /// A ledger in `store`. Ledgers on one store are one ledger, in whatever process.
    pub fn new(store: impl Store) -> Self {
        Self(Arc::new(Shared {
            store: Arc::new(store),
            lease: DEFAULT_LEASE,
            retention: Duration::from_secs(7 * 24 * 3600),
            max_wait: Duration::from_secs(30),
            max_result_size: 1 << 20,
            reopenings: Vec::new(),
            in_doubt: Arc::new(ToolGauge::new("tool_records_in_doubt")),
            new_doubts: Arc::new(WarningLimit::per_minute(10)),
            clock: Arc::default(),
            window_without_run: Duration::from_mins(10),
        }))
    }

    /// How long a running call's owner may be silent before the call is in doubt. A live owner
    /// renews the lease after each third of it. The default is 30 s.
    ///
    /// A call with a key or a status check is in doubt sooner: after a tenth of the lease, and at
    /// least 3 s. It can then be resent or found applied, but "not applied" waits for the whole lease.
    ///
    /// # Panics
    ///
    /// If it is under 3 ms, or over a year.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        let allowed = Duration::from_millis(3)..=Duration::from_secs(365 * 24 * 3600);
        assert!(
            allowed.contains(&lease),
            "a lease must be from 3 ms to a year"
        );
        self.with(|shared| shared.lease = lease)
    }

    /// How long a run's finished records last. The default is 7 days.
    ///
    /// # Panics
    ///
    /// If it is under a millisecond.
    #[must_use]
    pub fn retention(self, retention: Duration) -> Self {
        assert!(
            retention.as_millis() > 0,
            "records must be kept for some time"
        );
        self.with(|shared| shared.retention = retention)
    }

    /// How long a call with no deadline waits on a duplicate or a recovery. The default is 30 s.
    #[must_use]
    pub fn max_wait(self, wait: Duration) -> Self {
        self.with(|shared| shared.max_wait = wait)
    }

    /// The largest result to keep, in bytes. The default is 1 MiB.
    ///
    /// A larger one still reaches its caller. A repeat gets `RESULT_UNAVAILABLE` and does not run.
    #[must_use]
    pub fn max_result_size(self, bytes: usize) -> Self {
        self.with(|shared| shared.max_result_size = bytes)
    }

    /// How long a once-ever call with no run is answered by the call that a reviewer made of it.
    #[doc(hidden)]
    #[must_use]
    pub fn window_without_run(self, window: Duration) -> Self {
        self.with(|shared| shared.window_without_run = window)
    }

    fn with(mut self, change: impl FnOnce(&mut Shared)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    /// How long a call waits for the store. A claim that took longer has too little lease left.
    pub(crate) fn store_timeout(&self) -> Duration {
        self.0.lease / 3
    }

    /// Gives up on `work` when a call has waited long enough for the store. A large future is
    /// best pinned by the caller, or it is kept twice over.
    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, LedgerError>>,
    ) -> Result<T, LedgerError> {
        let done = at_most(self.store_timeout(), pin!(work)).await;
        done.unwrap_or_else(|| Err(StoreError::too_slow().into()))
    }

    pub(crate) fn lease_ms(&self) -> u64 {
        millis(self.0.lease)
    }

    pub(crate) fn wait_budget(&self) -> WaitBudget {
        WaitBudget::new(self.0.max_wait)
    }

    #[cfg(feature = "http")]
    pub(crate) fn result_limit(&self) -> usize {
        self.0.max_result_size
    }

    /// A result as it is stored, if it can be.
    pub(crate) fn keepable(&self, result: &impl Serialize) -> Option<Json> {
        let json = to_raw_value(result).ok();
        json.filter(|json| json.get().len() <= self.0.max_result_size)
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger")
            .field("store", &self.0.store)
            .field("lease", &self.0.lease)
            .field("retention", &self.0.retention)
            .finish_non_exhaustive()
    }
}
