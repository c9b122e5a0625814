//! Tests that span several crates.

mod contract;
mod grpc;
mod http;
