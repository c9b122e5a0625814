//! The layers and the ambient deadline, through the public API.

mod ambient;
mod cancellation;
mod expiry;
mod fake;
mod idle;
mod readiness;
mod wakeups;
