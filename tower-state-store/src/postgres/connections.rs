use std::time::Duration;

use deadpool_postgres::{Client, Pool};
use tokio::time::{Instant, timeout};

use super::fault::unreachable;
use crate::durable::{Fault, Reach};

/// A pool whose every use has a time limit.
#[derive(Clone)]
pub(super) struct Connections {
    pool: Pool,
    limit: Duration,
}

/// A connection that is closed, and not put back, unless its exchange ends well.
pub(super) struct Lease {
    client: Option<Client>,
    left: Duration,
    goes_back: bool,
}

impl Connections {
    pub(super) fn new(pool: Pool, limit: Duration) -> Self {
        Self { pool, limit }
    }

    pub(super) async fn lease(&self) -> Result<Lease, Fault> {
        let started = Instant::now();
        let client = timeout(self.limit, self.pool.get()).await;
        Ok(Lease {
            client: Some(client.map_err(|_| silence())??),
            left: self.limit.saturating_sub(started.elapsed()),
            goes_back: true,
        })
    }
}

impl Lease {
    /// Closes the connection however its exchange ends.
    pub(super) fn only_once(mut self) -> Self {
        self.goes_back = false;
        self
    }

    pub(super) async fn exchange<T>(
        mut self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let client = self.client.as_mut().expect("a lease is used once");
        let result = timeout(self.left, work(client)).await;
        let result = result.unwrap_or_else(|_| Err(silence()));
        let reach = result.as_ref().err().map(|fault| fault.reach);
        if self.goes_back && matches!(reach, None | Some(Reach::Record)) {
            self.client = None;
        }
        result
    }
}

impl Drop for Lease {
    // It may be dead, in the middle of a statement, or to a server that is now a standby.
    fn drop(&mut self) {
        drop(self.client.take().map(Client::take));
    }
}

fn silence() -> Fault {
    Fault {
        reach: Reach::Queue,
        error: unreachable("PostgreSQL did not answer in time".into()),
    }
}
