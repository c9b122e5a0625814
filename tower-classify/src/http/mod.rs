//! What HTTP responses and transport errors mean, and how a failure is written as a response.
//!
//! Start at [`ClassifyLayer::http`](crate::ClassifyLayer::http) for a client and
//! [`RespondLayer::http`](crate::RespondLayer::http) for a server.

mod broken;
mod buffered;
mod declared;
mod error_response;
mod future;
mod layer;
mod message;
#[cfg(feature = "reqwest-middleware")]
mod middleware;
mod problem;
mod protocol;
mod provider;
mod redirect;
mod relay;
#[cfg(feature = "reqwest")]
mod reqwest;
mod respond;
mod retry_after;
mod seen;
pub(crate) mod stated;
pub(crate) mod status;
mod transport;
mod verdict;

#[doc(hidden)]
pub use broken::broken_request;
pub use buffered::Buffered;
#[cfg(feature = "grpc")]
pub(crate) use buffered::Watch;
pub use error_response::ErrorResponse;
pub use future::HttpClassifyFuture;
pub use layer::{HttpClassify, HttpClassifyLayer};
pub use message::{Head, HttpRequest, HttpResponse, WithBody};
#[doc(hidden)]
pub use message::{effect_of, find};
#[doc(hidden)]
pub use problem::of_server;
pub use problem::problem;
pub use redirect::{RedirectWatch, Target};
#[doc(hidden)]
pub use relay::is_passed_on;
pub use respond::{Rendered, Respond, RespondFuture, RespondLayer};
#[cfg(feature = "grpc")]
pub(crate) use seen::Seen;
pub use stated::{FAILURE_CLASS, FAILURE_CODE};
