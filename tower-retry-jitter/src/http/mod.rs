//! Retries for HTTP and gRPC clients.
//!
//! Start at [`RetryLayer::http`](crate::RetryLayer::http).

mod body;
mod layer;
mod request;
mod service;

pub use body::{Replay, ReplayBody};
pub use layer::Http;
pub use request::{Record, Recording, ReplayRequest};
pub use service::{HttpRetry, HttpRetryFuture};
