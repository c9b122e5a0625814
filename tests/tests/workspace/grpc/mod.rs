//! The gRPC presets on tonic's channel and server, over real sockets.

mod client;
mod server;
pub(crate) mod shop;
