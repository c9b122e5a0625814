//! Finds a pooler that does not support prepared statements.
//!
//! Behind one, the store would work while it is idle, and fail whenever a connection is handed
//! another session of the server's. So it is better refused at the start.

use deadpool_postgres::Client;
use tokio_postgres::types::Type;

use super::connections::Connections;
use crate::{StoreError, Version, durable::Fault};

pub(super) fn unsupported() -> StoreError {
    StoreError::Config(
        "PostgreSQL is behind a pooler that does not keep prepared statements: use its session \
         mode, or PgBouncer 1.21 or later with max_prepared_statements, or connect directly"
            .into(),
    )
}

/// Prepares a statement on one connection, and looks for it on another.
///
/// Such a pooler hands the second the session that the first has just used, where it finds the
/// statement. Or it takes its sessions in turn, and the first has lost its statement.
pub(super) async fn check(connections: &Connections) -> Result<(), StoreError> {
    let text = format!("SELECT 'tower-state-store {}'", Version::fresh().0);
    // A pooler that does support them shares statements too, but under names of its own.
    let find = "SELECT FROM pg_prepared_statements WHERE statement = $1 AND name ~ '^s[0-9]+$'";
    let look =
        async |other: &mut Client| match other.query_typed(find, &[(&text, Type::TEXT)]).await? {
            found if found.is_empty() => Ok(()),
            _ => Err(Fault::from(unsupported())),
        };
    let probe = async |client: &mut Client| {
        let statement = client.prepare(&text).await?;
        let other = connections.lease().await?.only_once();
        other.exchange(look).await?;
        client.execute(&statement, &[]).await?;
        Ok(())
    };
    let probed = async { connections.lease().await?.exchange(probe).await };
    match probed.await.map_err(|fault| fault.error) {
        Err(error @ StoreError::Config(_)) => Err(error),
        // Any other fault says nothing of a pooler, and the store's own work will meet it.
        _ => Ok(()),
    }
}
