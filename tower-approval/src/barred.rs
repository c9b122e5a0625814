//! The tokens that may never decide.

use tower_classify::Fingerprint;
use tower_state_store::{Key, records::encode};

use crate::{ApprovalError, Approvals};

const BARRED: &str = "approval-barred";

impl Approvals {
    /// Makes every review page on this store refuse `token` for good, even where it is also a
    /// reviewer's. Call it for each token that an agent holds. Only its SHA-256 hash is stored.
    pub async fn bar_token(&self, token: &str) -> Result<(), ApprovalError> {
        let _ = self.records.store.insert(key(token), encode(&())).await?;
        Ok(())
    }

    #[cfg(feature = "web")]
    pub(crate) async fn is_barred(&self, token: &str) -> Result<bool, ApprovalError> {
        Ok(self.records.store.get(key(token)).await?.is_some())
    }
}

fn key(token: &str) -> Key {
    let hash = Fingerprint::of(&(BARRED, token.trim())).expect("text has a fingerprint");
    Key {
        space: BARRED,
        group: 0,
        id: hash.to_u128(),
    }
}
