//! The layers on tonic, reqwest and axum, over loopback sockets.
//!
//! A client and its server share one thread, so a figure is the work of both, one call at a time.

mod grpc;
mod http_client;
mod keys;
mod peer;

use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

const CALL_TIME: Duration = Duration::from_secs(30);
const ATTEMPT_TIME: Duration = Duration::from_secs(10);
const SIZES: [(&str, usize); 2] = [("100 bytes", 100), ("1 MB", 1_000_000)];

fn main() {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let _entered = runtime.enter();
    grpc::compare(&runtime);
    http_client::compare(&runtime);
    keys::compare(&runtime);
}

/// Times calls, one after another.
fn timed(runtime: &Runtime, mut call: impl AsyncFnMut()) -> impl FnMut(u64) -> Duration {
    move |repeats| {
        runtime.block_on(async {
            let began = Instant::now();
            for _ in 0..repeats {
                call().await;
            }
            began.elapsed()
        })
    }
}
