use std::future::ready;

use serde_json::Value;
use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{Effect, Failure};
use tower_loop_guard::{Call, LoopGuard, LoopGuardLayer, Reply};

/// Arguments, and the result that they get.
type Exchange = (Value, Value);

async fn third_is_refused(by_hash: bool, exchanges: [(&str, &str); 3]) -> bool {
    let layer = LoopGuardLayer::new(LoopGuard::new(), move |(arguments, _): &Exchange| {
        let call = match by_hash {
            true => Call::hashed("tool", arguments),
            false => Call::new("tool", arguments),
        };
        call.effect(Effect::Read)
    });
    let layer = layer.replies(move |(_, result): &Exchange, reply: Reply| match by_hash {
        true => reply.hashed(&result["data"]),
        false => reply.content(&result["data"]),
    });
    let tool = layer.layer(service_fn(|exchange| ready(Ok::<_, Failure>(exchange))));
    let mut refused = false;
    for (arguments, result) in exchanges {
        let exchange = (arguments.parse().unwrap(), result.parse().unwrap());
        refused = tool.clone().oneshot(exchange).await.is_err();
    }
    refused
}

#[tokio::test]
async fn key_order_and_fresh_ids_outside_the_content_change_nothing() {
    let (ab, ba, other) = (r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#, r#"{"a":2,"b":1}"#);
    let (first, again) = (r#"{"id":1,"data":7}"#, r#"{"id":2,"data":7}"#);
    let changed = r#"{"id":2,"data":8}"#;
    for by_hash in [false, true] {
        assert!(third_is_refused(by_hash, [(ab, first), (ba, again), (ab, first)]).await);
        assert!(!third_is_refused(by_hash, [(ab, first), (other, again), (ab, first)]).await);
        assert!(!third_is_refused(by_hash, [(ab, first), (ba, changed), (ab, first)]).await);
    }
}

#[tokio::test]
async fn a_fingerprint_sees_through_the_spelling_of_a_number() {
    assert!(third_is_refused(false, [("1", "0"), ("1.0", "0"), ("1e0", "0")]).await);
}
