//! What gRPC statuses mean, and how a failure is written as one.
//!
//! Start at [`ClassifyLayer::grpc`](crate::ClassifyLayer::grpc) for a client and
//! [`RespondLayer::grpc`](crate::RespondLayer::grpc) for a server. A handler can also return a
//! failure with `?`, since it converts into a [`tonic::Status`].

mod late;
mod relay;
mod render;
mod status;

#[doc(hidden)]
pub use late::SilentReply;
pub(crate) use late::watch;
pub(crate) use relay::seal;
#[doc(hidden)]
pub use relay::{is_passed_on, is_rethrown};
pub use render::response;
use status::classify_metadata;
pub use status::classify_status;
pub(crate) use status::{classify_response, recognise};

const PUSHBACK: &str = "grpc-retry-pushback-ms";
