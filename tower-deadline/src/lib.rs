#![doc = include_str!("../README.md")]

mod alarm;
mod ambient;
mod backoff;
mod cancel;
mod expired;
mod future;
#[cfg(feature = "http")]
pub mod http;
mod idle;
mod layer;
mod limit;
mod moment;
mod notice;
mod readiness;
mod renew;
mod scope;
mod service;
mod start;
mod timeout;
mod within;

pub use ambient::{current, remaining};
// Users know it as `tower_retry_jitter::Backoff`. It is here for the crates that wait but do not retry.
#[doc(hidden)]
pub use backoff::Backoff;
pub use cancel::{Cancel, CancelFuture, CancelLayer};
pub use expired::Expired;
pub use future::ResponseFuture;
#[doc(hidden)]
pub use idle::reports as progress_reports;
pub use idle::{Idle, IdleFuture, IdleLayer, progress};
pub use layer::DeadlineLayer;
pub use limit::RequestDeadline;
pub use notice::on_cancel;
pub use renew::{Renew, RenewFuture, RenewLayer};
pub use scope::{Scope, detach, inherit, scope};
pub use service::Deadline;
pub use timeout::note_retried;
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;
pub use within::{Within, within};
