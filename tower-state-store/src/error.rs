use std::error::Error;

use crate::Key;

/// Why a store could not answer.
///
/// A write that ends in an error may or may not have been committed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store holds as many live records as it may.
    #[error("the store is full: raise its capacity, or wait for records to expire")]
    Full,
    /// A newer release wrote this database or record.
    #[error(
        "the stored format is {found}, but this release reads formats up to {supported}: upgrade it"
    )]
    NewerFormat {
        /// The format in the store.
        found: u16,
        /// The newest format that this release reads.
        supported: u16,
    },
    /// A record's body is damaged.
    #[error("the record {0:?} cannot be read")]
    Unreadable(Key),
    /// The store's URL or options cannot be used. The message never holds a password.
    #[error("{0}")]
    Config(String),
    /// The database failed, or could not be reached.
    #[error("the store failed: {0}")]
    Backend(#[source] std::sync::Arc<dyn Error + Send + Sync>),
}

impl StoreError {
    /// Wraps an error of the database or its driver.
    pub fn backend(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Backend(error.into().into())
    }

    #[doc(hidden)]
    pub fn too_slow() -> Self {
        Self::backend("it did not answer in time")
    }
}
