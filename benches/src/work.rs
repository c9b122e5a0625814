//! The inputs, and the loops that are timed.

use std::{
    future::{Ready, ready},
    hint::black_box,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tower::{Service, ServiceExt, service_fn};
use tower_classify::Failure;

/// A refund's arguments: about 200 bytes with one line, and 1 MB with 25,000.
pub fn order(lines: usize) -> Value {
    let lines = (0..lines).map(|n| json!({ "sku": format!("SKU-{n:011}"), "quantity": 2 }));
    json!({
        "order_id": "ORD-2031-000417",
        "customer": "customer-8841",
        "cents": 12_950,
        "reason": "The parcel came two weeks late, and the box was crushed flat.",
        "notify": true,
        "lines": lines.collect::<Vec<_>>(),
    })
}

/// The schema of an [`order`].
pub fn order_schema() -> Value {
    let line = json!({
        "type": "object",
        "properties": { "sku": { "type": "string" }, "quantity": { "type": "integer" } },
        "required": ["sku", "quantity"],
    });
    json!({
        "type": "object",
        "properties": {
            "order_id": { "type": "string" },
            "customer": { "type": "string" },
            "cents": { "type": "integer", "minimum": 1 },
            "reason": { "type": "string" },
            "notify": { "type": "boolean" },
            "lines": { "anyOf": [{ "type": "array", "items": line }, { "type": "null" }] },
        },
        "required": ["order_id", "cents"],
        "additionalProperties": false,
    })
}

/// A service that answers at once with its request.
pub fn echo<T>()
-> impl Service<T, Response = T, Error = Failure, Future = Ready<Result<T, Failure>>> + Clone {
    service_fn(|request| ready(Ok(request)))
}

/// Times plain work.
pub fn repeat<T>(mut work: impl FnMut() -> T) -> impl FnMut(u64) -> Duration {
    move |repeats| {
        let start = Instant::now();
        (0..repeats).for_each(|_| drop(black_box(work())));
        start.elapsed()
    }
}

/// Times calls that all succeed. `request` is given a number that it never had before.
pub fn calls<S: Service<Req, Error = Failure>, Req>(
    mut service: S,
    request: impl Fn(u64) -> Req,
) -> impl FnMut(u64) -> Duration {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let mut numbers = 0..;
    move |repeats| {
        runtime.block_on(async {
            let start = Instant::now();
            for number in numbers.by_ref().take(repeats as usize) {
                let call = service
                    .ready()
                    .await
                    .unwrap()
                    .call(black_box(request(number)));
                black_box(call.await.unwrap());
            }
            start.elapsed()
        })
    }
}
