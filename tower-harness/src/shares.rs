//! An allowance for each caller, so that one who uses all of its own takes nothing from another.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Shares {
    size: u32,
    /// A share lasts as long as someone holds or awaits a part of it.
    callers: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Shares {
    pub(crate) fn of_size(size: u32) -> Self {
        let callers = Mutex::default();
        Self { size, callers }
    }

    /// Waits for one unit of the caller's share, behind that caller's earlier waits.
    pub(crate) async fn take(&self, caller: Option<&str>) -> OwnedSemaphorePermit {
        let taken = self.share(caller).acquire_owned().await;
        taken.expect("a share is never closed")
    }

    /// Takes `amount` of the caller's share if that much is free.
    #[cfg(feature = "mcp")]
    pub(crate) fn try_take(
        &self,
        caller: Option<&str>,
        amount: usize,
    ) -> Option<OwnedSemaphorePermit> {
        let amount = u32::try_from(amount).ok()?;
        self.share(caller).try_acquire_many_owned(amount).ok()
    }

    fn share(&self, caller: Option<&str>) -> Arc<Semaphore> {
        let (caller, mut callers) = (caller.unwrap_or_default(), self.callers.lock());
        if let Some(share) = callers.get(caller).and_then(Weak::upgrade) {
            return share;
        }
        if callers.len() == callers.capacity() {
            callers.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(self.size as usize));
        callers.insert(caller.to_owned(), Arc::downgrade(&share));
        share
    }
}
