//! The HTTP presets on reqwest, hyper-util and axum, over real sockets.

mod axum_server;
mod bodies;
mod end_to_end;
mod hyper_client;
mod reqwest_client;
pub(crate) mod upstream;
