#![doc = include_str!("../README.md")]

mod bounded;
#[cfg(feature = "conformance")]
pub mod conformance;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod durable;
mod error;
#[doc(hidden)]
pub mod events;
mod future;
mod key;
mod memory;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod record;
#[doc(hidden)]
pub mod records;
mod retrying;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod transaction;
mod version;
mod warning;

#[doc(hidden)]
pub use bounded::Bounded;
pub use error::StoreError;
pub use future::StoreFuture;
pub use key::{Key, ParseKeyError};
pub use memory::MemoryStore;
pub use open::open;
#[doc(hidden)]
pub use open::open_now_or_later;
#[cfg(feature = "postgres")]
pub use postgres::{PostgresBuilder, PostgresStore};
pub use query::{Cursor, Filter, Query};
pub use record::{Entry, Record, Written};
#[doc(hidden)]
pub use retrying::Retrying;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use store::Store;
#[doc(hidden)]
pub use transaction::SwapStatement;
pub use version::Version;
