//! The ledger over HTTP and unary gRPC.
//!
//! Start at [`IdempotentLayer::http`](crate::IdempotentLayer::http) for a server and
//! [`IdempotentLayer::http_client`](crate::IdempotentLayer::http_client) for a client.

mod capture;
mod client;
mod ending;
mod future;
mod key;
mod layer;
mod negotiate;
mod repeat;
mod resend;
mod serve;
mod service;
mod stored;
mod tasks;
mod transaction;

use http::HeaderName;

pub use self::{
    client::{ClientIdempotent, ClientIdempotentLayer},
    future::ServerFuture,
    layer::ServerIdempotentLayer,
    service::ServerIdempotent,
    transaction::Completion,
};

/// The request header, or gRPC metadata, that names an action.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The header that is `true` on a replayed response.
pub const IDEMPOTENT_REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// A response extension by which a handler says that it changed nothing. The response is not
/// stored, and the same key runs the handler again.
///
/// In axum, return `(Extension(NotRun), response)`.
#[derive(Clone, Copy, Debug)]
pub struct NotRun;
