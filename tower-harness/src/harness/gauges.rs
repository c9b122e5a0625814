//! The gauges that are read from the store.

use std::time::Duration;

use futures_util::future::join;
use tokio::time::timeout;

use crate::{Harness, policy::Risk};

/// Prometheus gives a scrape ten seconds, and one may have to wait for another.
const TIME: Duration = Duration::from_secs(4);

impl Harness {
    /// Sets `tool_records_in_doubt` and `tool_approvals_pending` from the store. Call it before each
    /// scrape: they are then right whichever process made or ended a doubt or a request.
    ///
    /// If the store fails, or takes over four seconds, they keep their values and `store_up` is 0.
    pub async fn update_gauges(&self) {
        // A tool that has never had one shows a zero, and not a gap.
        for (name, tool) in self.policy().enabled_tools() {
            if tool.is_recorded() {
                metrics::gauge!("tool_records_in_doubt", "tool" => name.to_owned()).increment(0);
            }
            if tool.risk != Risk::Auto {
                metrics::gauge!("tool_approvals_pending", "tool" => name.to_owned()).increment(0);
            }
        }
        let counts = join(
            self.ledger().count_in_doubt(),
            self.shared.approvals.count_pending(),
        );
        let is_up = matches!(timeout(TIME, counts).await, Ok((Ok(_), Ok(_))));
        metrics::gauge!("store_up").set(u8::from(is_up));
    }
}
