#![doc = include_str!("../README.md")]

mod cache;
mod exhausted;
mod future;
mod layer;
mod rules;
mod served;
mod service;
mod share;
mod tiers;

pub use cache::{Cache, CacheKey};
pub use exhausted::Exhausted;
pub use future::ResponseFuture;
pub use layer::DegradeLayer;
pub use served::{Served, Source};
pub use service::Degrade;
