//! Deadlines that last through a response's body, and that cross the wire in gRPC.
//!
//! Start at [`DeadlineLayer::http`](crate::DeadlineLayer::http).

mod body;
#[cfg(feature = "grpc")]
mod grpc_timeout;
mod layer;
mod service;

pub use body::DeadlineBody;
pub use layer::{HttpDeadlineLayer, Protocol};
pub use service::{LimitBody, LimitBodyFuture};
