use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// What a try costs, where a call that succeeds earns 1.
const TRY: u32 = 4;
const MOST_OWED: u32 = 100 * TRY;

/// Keeps recovery from multiplying the load on a downstream that is down.
///
/// It counts debt, so a healthy service's calls only read it.
#[derive(Debug, Default)]
pub(crate) struct RecoveryBudget {
    owed: AtomicU32,
}

impl RecoveryBudget {
    pub(crate) fn spend(&self) -> bool {
        let spend = |owed| Some(owed + TRY).filter(|owed| *owed <= MOST_OWED);
        self.owed.try_update(Relaxed, Relaxed, spend).is_ok()
    }

    /// A success earns a little, and repays the `tries` that led to it.
    pub(crate) fn earn(&self, tries: u32) {
        let earned = tries.saturating_mul(TRY).saturating_add(1);
        let repay = |owed: u32| (owed > 0).then(|| owed.saturating_sub(earned));
        let _ = self.owed.try_update(Relaxed, Relaxed, repay);
    }
}
