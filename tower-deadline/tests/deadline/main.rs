//! The layers and the ambient deadline, through the public API.

mod ambient;
#[cfg(feature = "http")]
mod bodies;
mod cancellation;
mod expiry;
mod fake;
mod idle;
mod readiness;
mod wakeups;
