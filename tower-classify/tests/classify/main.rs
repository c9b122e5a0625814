//! Behaviour through the public API.

mod classify;
mod common_errors;
mod failure;
#[cfg(feature = "fingerprint")]
mod fingerprint;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "http")]
mod http_responses;
mod observe;
#[cfg(feature = "http")]
mod properties;
#[cfg(feature = "http")]
mod respond;
mod warning;
