//! `Retry-After` and its kin, providers' error bodies, `grpc-timeout` and `Idempotency-Key`.

#![no_main]

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fuzz::{block_on, spell};
use http::{HeaderValue, Request, Response};
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Class, ClassifyLayer, Code, Failure};
use tower_deadline::DeadlineLayer;
use tower_idempotent::{IdempotentLayer, Ledger};
use tower_state_store::MemoryStore;

const WORDS: &str = r#"99999999|.5|é|Sun, 06 Nov 1994 08:49:37 GMT|true|fatal|{"error":|}|]|{"code":|"insufficient_quota"|"idempotency_error"|{"error":{"details":[{"retryDelay":"|s"}]}}"#;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let text = spell(input.1, WORDS);
    block_on(async {
        match (input.0 % 4, HeaderValue::try_from(&text)) {
            (0, Ok(_)) => wait_is_never_short(&text).await,
            (1, Ok(_)) => timeout_is_exact_or_ignored(&text).await,
            (2, Ok(_)) => key_has_one_effect(&text).await,
            _ => body_ends_no_doubt(text).await,
        }
    });
});

async fn classify(response: http::response::Builder, body: String) -> Failure {
    let mut response = response.body(body).ok();
    let client = service_fn(|_| ready(Ok::<_, Failure>(response.take().unwrap())));
    let classified = ClassifyLayer::http().layer(client);
    classified.oneshot(Request::new(())).await.unwrap_err()
}

fn whole_number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

async fn wait_is_never_short(text: &str) {
    for (name, millis) in [("retry-after", 1000), ("retry-after-ms", 1)] {
        let response = Response::builder().status(503).header(name, text);
        let failure = classify(response, String::new()).await;
        let wait = failure.retry_after();
        assert_eq!(failure.class() == Class::Retryable, wait.is_some());
        if let Some(count) = whole_number(text.trim()) {
            assert!(wait >= Some(Duration::from_millis(millis) * count));
        }
    }
}

async fn body_ends_no_doubt(body: String) {
    let answer = |status| classify(Response::builder().status(status), body.clone());
    assert_eq!(answer(500).await.class(), Class::Ambiguous);
    assert_ne!(answer(400).await.class(), Class::Retryable);
    let wait = answer(429).await.retry_after().unwrap_or_default();
    assert!(wait.as_secs() <= u32::MAX.into());
}

async fn timeout_is_exact_or_ignored(text: &str) {
    let limit = Duration::from_hours(24);
    let units = "numSMH".chars();
    let nanos = [1, 1_000, 1_000_000, 1e9 as u64, 60e9 as u64, 3600e9 as u64];
    let said = units.zip(nanos).find_map(|(unit, nanos)| {
        let digits = text.strip_suffix(unit).filter(|it| it.len() <= 8)?;
        Some(Duration::from_nanos(nanos) * whole_number(digits)?)
    });
    let server = service_fn(|_| {
        let left = tower_deadline::remaining();
        assert_eq!(left, Some(said.unwrap_or(limit).min(limit)));
        ready(Ok::<_, Failure>(Response::new(String::new())))
    });
    let request = Request::builder().header("grpc-timeout", text).body(());
    let answer = DeadlineLayer::grpc(limit).layer(server);
    let answer = answer.oneshot(request.unwrap()).await;
    assert_eq!(answer.is_err(), said == Some(Duration::ZERO));
}

async fn key_has_one_effect(key: &str) {
    let effects = Arc::new(AtomicU32::new(0));
    let count = effects.clone();
    let handler = service_fn(move |_| {
        count.fetch_add(1, Relaxed);
        ready(Ok::<_, Failure>(Response::new("paid".to_owned())))
    });
    let ledger = Ledger::new(MemoryStore::new());
    let server = IdempotentLayer::http(ledger, |_| "caller".into()).layer(handler);
    let send = async |key: &str| {
        let request = Request::post("/").header("idempotency-key", key);
        let answer = server.clone().oneshot(request.body(String::new()).unwrap());
        answer.await.map(drop).map_err(|failure| failure.code())
    };
    let first = send(key).await;
    assert!(matches!(first, Ok(()) | Err(Code::InvalidArguments)));
    assert_eq!(send(key).await, first);
    if first.is_ok() && !key.trim().starts_with('"') {
        let escaped = key.trim().replace('\\', r"\\").replace('"', "\\\"");
        assert_eq!(send(&format!("\"{escaped}\"")).await, first);
    }
    assert_eq!(effects.load(Relaxed), u32::from(first.is_ok()));
}
