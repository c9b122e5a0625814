use std::{error::Error as _, io, iter};

use deadpool_postgres::PoolError;
use tokio_postgres::Error;

use super::pooler;
use crate::{
    StoreError,
    durable::{Fault, Reach},
};

/// The SQLSTATE classes and codes that one record can cause: bad data, a constraint, a clash with
/// another transaction, a size limit, a locked row, a trigger's exception.
const OF_ONE_RECORD: [&str; 7] = ["22", "23", "40001", "40P01", "54", "55P03", "P0"];

/// Those of a server that is starting, stopping or crowded, or of a pooler that has lost it.
const OF_AN_OUTAGE: [&str; 3] = ["08", "53300", "57P0"];

/// A prepared statement is missing, or is there already: the session is not the connection's own.
const OF_A_POOLER: [&str; 2] = ["26000", "42P05"];

/// A failure that may pass with no change to the URL or the database.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreachable(String);

pub(super) fn unreachable(message: String) -> StoreError {
    StoreError::backend(Unreachable(message))
}

pub(super) fn is_unreachable(error: &StoreError) -> bool {
    matches!(error, StoreError::Backend(cause) if cause.is::<Unreachable>())
}

fn backend(message: String, is_outage: bool) -> StoreError {
    match is_outage {
        true => unreachable(message),
        false => StoreError::backend(message),
    }
}

/// rustls reports a certificate that it refuses as invalid data.
fn is_of_network(error: &Error) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
    error.is_closed() || cause.is_some_and(|it| it.kind() != io::ErrorKind::InvalidData)
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            // The driver's own message is only a heading, such as "error connecting to server".
            let causes = iter::successors(error.source(), |&cause| cause.source());
            let message = causes.fold(error.to_string(), |all, cause| format!("{all}: {cause}"));
            return backend(format!("PostgreSQL: {message}"), is_of_network(&error)).into();
        };
        let code = refusal.code().code();
        let is_among = |starts: &[&str]| starts.iter().any(|start| code.starts_with(start));
        if is_among(&OF_A_POOLER) {
            return pooler::unsupported().into();
        }
        // The detail is left out, since it can quote a whole row.
        let message = format!("PostgreSQL: {} (SQLSTATE {code})", refusal.message());
        Self {
            reach: if is_among(&OF_ONE_RECORD) {
                Reach::Record
            } else {
                Reach::Group
            },
            error: backend(message, is_among(&OF_AN_OUTAGE)),
        }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => StoreError::backend(other.to_string()).into(),
        }
    }
}
