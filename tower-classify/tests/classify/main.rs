//! Behaviour through the public API.

mod classify;
mod failure;
#[cfg(feature = "fingerprint")]
mod fingerprint;
mod observe;
