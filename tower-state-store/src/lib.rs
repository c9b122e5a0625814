#![doc = include_str!("../README.md")]

mod error;
mod key;
mod memory;
mod query;
mod record;
mod store;
mod version;

pub use error::StoreError;
pub use key::{Key, ParseKeyError};
pub use memory::MemoryStore;
pub use query::{Cursor, Filter, Query};
pub use record::{Entry, Record, Written};
pub use store::{Store, StoreFuture};
pub use version::Version;
