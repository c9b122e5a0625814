//! What gRPC statuses mean, and how a failure is written as one.
//!
//! Start at [`ClassifyLayer::grpc`](crate::ClassifyLayer::grpc) for a client and
//! [`RespondLayer::grpc`](crate::RespondLayer::grpc) for a server. A handler can also return a
//! failure with `?`, since it converts into a [`tonic::Status`].

mod render;
mod status;

pub use render::response;
pub use status::classify_status;
pub(crate) use status::{classify_response, has_status};

const PUSHBACK: &str = "grpc-retry-pushback-ms";
