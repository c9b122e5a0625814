#![doc = include_str!("../README.md")]

mod body;
mod call;
mod config;
mod downstream_key;
mod error;
#[cfg(feature = "http")]
pub mod http;
mod intent;
mod layer;
mod ledger;
mod record;
mod recovery;
mod replay;
mod replayed;
mod transition;
mod wait;

pub use downstream_key::DownstreamKey;
pub use error::LedgerError;
pub use intent::Intent;
pub use layer::{Idempotent, IdempotentLayer};
pub use ledger::{Ledger, Page, PageToken, Settlement};
pub use record::ActionRecord;
pub use recovery::{Inquiry, Recovery, Verdict};
pub use replay::{Replay, ReplayLayer};
pub use replayed::Replayed;
pub use transition::Status;
#[doc(hidden)]
pub use wait::{poll_pause, until};

/// The future of this crate's services.
pub type ResponseFuture<T> =
    std::pin::Pin<Box<dyn Future<Output = Result<T, tower_classify::Failure>> + Send>>;
