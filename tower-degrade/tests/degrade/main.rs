//! Fallback tiers, through the public API.

mod cache;
mod fake;
mod reads;
mod time;
mod writes;
