//! What a failure says of a write, against real servers, clients and proxies.

mod answers;
mod client_errors;
mod closures;
mod grpc_handlers;
mod http_handlers;
mod late_statuses;
mod shedding;
mod tools;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// Counts effects where they happen.
#[derive(Clone, Default)]
struct Effects(Arc<AtomicUsize>);

impl Effects {
    fn add(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

fn client() -> reqwest::Client {
    examples::loopback::reqwest_builder().build().unwrap()
}
