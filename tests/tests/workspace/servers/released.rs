//! What the server layer of 0.1.0 stored.

use axum::{Router, routing::post};
use tower_idempotent::Ledger;
use tower_state_store::{Entry, Key, MemoryStore, Store};

use super::{header, is_replay, keyed, keys, request, send, send_body};

/// As that release wrote them, for this module's request and caller.
const ID: &str = "19b35c9ef580e50219b35c9ef580e502388dd63d915b9772";
const BODY: &str = r#"{"state":"done","result":{"status":201,"headers":[["location","/orders/7"]],"body":"b3JkZXIgNw=="},"attempt":11846454343396542586,"action":{"tool":"http","identity":["key"],"lease_ms":30000,"keep_ms":86400000,"matches":"efdc56c7591b5dc30c33be6fb5ccbe82"}}"#;

#[tokio::test(start_paused = true)]
async fn a_response_of_format_1_is_replayed() {
    let (store, key) = (MemoryStore::new(), Key::parse("ledger", ID).unwrap());
    let _ = store.insert(key, Entry::new(1, BODY.into())).await.unwrap();
    let routes = Router::new().route("/", post(async || "order 8"));
    let app = keyed(routes, keys(Ledger::new(store)));

    let response = send(&app, request()).await;
    assert!(is_replay(&response));
    assert_eq!(
        (response.status().as_u16(), &**response.body()),
        (201, "order 7")
    );
    assert_eq!(header(&response, "location"), Some("/orders/7"));
    assert_eq!(send_body(&app, request(), "other").await.status(), 422);
}
