//! Fakes that the examples share.

pub mod loopback;
pub mod shop_grpc;
