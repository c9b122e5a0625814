#![doc = include_str!("../README.md")]

mod body;
mod call;
mod config;
mod downstream_key;
mod error;
#[doc(hidden)]
pub mod gate;
#[cfg(feature = "http")]
pub mod http;
mod intent;
mod layer;
mod ledger;
mod marker;
mod record;
mod recovery;
mod repetition;
mod replay;
mod replayed;
mod schedule;
mod transition;
mod uptime;
mod wait;

#[doc(hidden)]
pub use call::Mismatch;
pub use downstream_key::DownstreamKey;
pub use error::LedgerError;
pub use intent::Intent;
#[doc(hidden)]
pub use intent::{Proof, Scope, Topic};
pub use layer::{Idempotent, IdempotentLayer};
#[doc(hidden)]
pub use ledger::{Lease, UnrecordedCall};
pub use ledger::{Ledger, Page, PageToken, Resolution, Settlement};
#[doc(hidden)]
pub use marker::Details;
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
