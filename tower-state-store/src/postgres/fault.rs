use std::{error::Error as _, iter};

use deadpool_postgres::PoolError;
use tokio_postgres::Error;

use crate::{
    StoreError,
    durable::{Fault, Reach},
};

/// The SQLSTATE classes and codes that one record can cause: bad data, a constraint, a clash with
/// another transaction, a size limit, a locked row, a trigger's exception.
const OF_ONE_RECORD: [&str; 7] = ["22", "23", "40001", "40P01", "54", "55P03", "P0"];

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            // The driver's own message is only a heading, such as "error connecting to server".
            let causes = iter::successors(error.source(), |&cause| cause.source());
            let message = causes.fold(error.to_string(), |all, cause| format!("{all}: {cause}"));
            return StoreError::backend(format!("PostgreSQL: {message}")).into();
        };
        let code = refusal.code().code();
        let of_one_record = OF_ONE_RECORD.iter().any(|start| code.starts_with(start));
        // The detail is left out, since it can quote a whole row.
        let message = format!("PostgreSQL: {} (SQLSTATE {code})", refusal.message());
        Self {
            reach: if of_one_record {
                Reach::Record
            } else {
                Reach::Group
            },
            error: StoreError::backend(message),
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
