//! The breaker, through the public API.

mod fake;
mod model;
mod per_key;
mod probing;
mod readiness;
mod tripping;
