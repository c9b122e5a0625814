#![doc = include_str!("../README.md")]

mod attempts;
mod budget;
mod closure;
mod future;
mod hedge;
mod hook;
#[cfg(feature = "http")]
pub mod http;
mod layer;
#[cfg(feature = "reqwest-middleware")]
pub mod middleware;
mod policy;
mod service;
mod strategy;

pub use budget::Budget;
pub use closure::{RetryFn, retry};
pub use future::ResponseFuture;
pub use hook::Retrying;
pub use layer::{Custom, RetryLayer};
pub use service::Retry;
pub use strategy::{EffectOf, Strategy};
#[doc(inline)]
pub use tower_deadline::Backoff;
