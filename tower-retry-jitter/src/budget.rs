use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// The balance is kept in millionths of a retry.
const RETRY: u64 = 1_000_000;

/// A limit on retries and hedges, shared by its clones, that keeps an outage from multiplying load.
///
/// Each retry spends one from a reserve, and only successes refill it. So an outage of any length
/// draws no more retries than the reserve holds.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Bucket>);

#[derive(Debug)]
struct Bucket {
    balance: AtomicU64,
    capacity: u64,
    deposit: u64,
}

impl Budget {
    /// A full budget of `reserve` retries, to which each successful call returns `per_success`.
    ///
    /// # Panics
    ///
    /// If `per_success` is negative or not a number.
    #[track_caller]
    pub fn new(reserve: u32, per_success: f64) -> Self {
        assert!(
            per_success >= 0.0,
            "`per_success` must be zero or more; got {per_success}"
        );
        let capacity = u64::from(reserve) * RETRY;
        Self(Arc::new(Bucket {
            balance: AtomicU64::new(capacity),
            capacity,
            deposit: ((per_success * RETRY as f64).ceil() as u64).min(capacity),
        }))
    }

    /// How many retries it would cover now.
    pub fn available(&self) -> u32 {
        (self.0.balance.load(Relaxed) / RETRY) as u32
    }

    /// Writes nothing while the budget is full, so healthy calls do not contend.
    pub(crate) fn deposit(&self) {
        let bucket = &*self.0;
        let _ = bucket.balance.try_update(Relaxed, Relaxed, |balance| {
            (balance < bucket.capacity).then(|| bucket.capacity.min(balance + bucket.deposit))
        });
    }

    pub(crate) fn withdraw(&self) -> bool {
        let spend = |balance: u64| balance.checked_sub(RETRY);
        self.0.balance.try_update(Relaxed, Relaxed, spend).is_ok()
    }
}

impl Default for Budget {
    /// A reserve of 500, and half a retry for each success: twice what 20% faults use up.
    fn default() -> Self {
        Self::new(500, 0.5)
    }
}
