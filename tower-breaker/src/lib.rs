#![doc = include_str!("../README.md")]

mod change;
mod circuit;
mod future;
mod gauge;
#[cfg(feature = "http")]
pub mod http;
mod judge;
mod layer;
mod machine;
mod options;
mod per_key;
mod permit;
mod service;
mod window;

pub use change::Change;
pub use circuit::Circuit;
pub use future::ResponseFuture;
pub use judge::{FailureOf, Judge};
pub use layer::BreakerLayer;
pub use machine::State;
pub use per_key::PerKey;
pub use service::Breaker;
