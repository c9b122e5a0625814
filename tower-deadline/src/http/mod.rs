//! Deadlines that last through a response's body, and that cross the wire in gRPC.
//!
//! Start at [`DeadlineLayer::http`](crate::DeadlineLayer::http).

#[cfg(feature = "grpc")]
mod announce;
mod body;
#[cfg(feature = "grpc")]
mod grpc_timeout;
mod layer;
mod limits;
mod service;

#[cfg(feature = "grpc")]
pub use announce::{Announce, AnnounceFuture, AnnounceLayer};
pub use body::DeadlineBody;
pub use layer::HttpDeadlineLayer;
pub use limits::{Limits, RequestLimits};
pub use service::{LimitBody, LimitBodyFuture};
