//! The breaker, through the public API.

mod fake;
mod hooks;
mod model;
mod per_key;
mod probing;
mod readiness;
mod tripping;
mod unready;
