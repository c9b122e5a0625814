#![doc = include_str!("../README.md")]

mod alarm;
mod ambient;
mod expired;
mod future;
#[cfg(feature = "http")]
pub mod http;
mod layer;
mod limit;
mod readiness;
mod scope;
mod service;
mod timeout;
mod within;

pub use ambient::{current, remaining};
pub use expired::Expired;
pub use future::ResponseFuture;
pub use layer::DeadlineLayer;
pub use limit::RequestDeadline;
pub use scope::{Scope, detach, inherit, scope};
pub use service::Deadline;
pub use timeout::note_retried;
pub use within::{Within, within};
