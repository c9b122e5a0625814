//! Tests that span several crates.

mod approval_attempts;
mod approval_stack;
mod classes;
mod clients;
mod contract;
mod durability;
mod failure_codes;
mod grpc;
mod http;
mod idempotency_key;
mod layer_logs;
mod matrix;
mod metrics;
mod misuse;
mod readiness;
mod saga_kills;
mod servers;
mod stack;
