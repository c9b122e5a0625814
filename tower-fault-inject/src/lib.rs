#![doc = include_str!("../README.md")]

mod fault;
mod future;
mod inflict;
mod layer;
mod plan;
mod service;

pub use fault::Fault;
pub use future::ResponseFuture;
pub use layer::FaultLayer;
pub use plan::Plan;
pub use service::Faulty;
