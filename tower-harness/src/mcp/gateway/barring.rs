//! Keeps callers' tokens from deciding, at a review page in any process.

use std::time::Duration;

use tokio::{runtime::Handle, time::sleep};

use super::Gateway;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

impl Gateway {
    /// Tells the store of a caller's token, and keeps trying while the store is down.
    pub(super) fn bar_from_deciding(&self, token: &str) {
        let (approvals, token) = (self.harness().approvals(), token.to_owned());
        let barring = async move {
            while let Err(error) = approvals.bar_token(&token).await {
                tracing::debug!(%error, "a caller's token is not yet barred from deciding");
                sleep(RETRY_PAUSE).await;
            }
        };
        match Handle::try_current() {
            Ok(runtime) => {
                runtime.spawn(self.hub.stop.clone().run_until_cancelled_owned(barring));
            }
            Err(_) => {
                tracing::warn!("outside a runtime, a caller's token cannot be barred from deciding")
            }
        }
    }
}
