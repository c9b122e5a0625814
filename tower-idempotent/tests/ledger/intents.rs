//! Which calls are one action, and for how long.

use serde_json::json;
use tokio::time::sleep;
use tower_classify::Code;
use tower_idempotent::{IdempotentLayer, Intent, Ledger};
use tower_state_store::{Filter, MemoryStore, Query, Store};

use crate::payments::*;

#[tokio::test(start_paused = true)]
async fn calls_that_lack_their_identity_are_errors_and_leave_nothing() {
    let (store, payments) = (MemoryStore::new(), Payments::default());
    let stack = payments.behind(layer(&Ledger::new(store.clone())));
    for _ in 0..2 {
        let nameless = Refund {
            order: None,
            ..refund(0, 10)
        };
        assert_eq!(code_of(&stack, nameless).await, Code::InvalidArguments);
    }
    let all = Query {
        space: "ledger",
        filter: Filter::All,
        after: None,
        limit: 9,
    };
    assert!(store.list(all).await.unwrap().is_empty() && payments.requests().is_empty());
}

#[test]
fn nothing_is_merged_by_omission() {
    let tool = || Intent::new("tool");
    for (intent, fault) in [
        (tool().in_run("run"), "no identity"),
        (tool().identity(&1), "no run"),
        (tool().in_run("").identity(&1), "no run"),
        (tool().forever().identity(&json!(null)).identity(&1), "null"),
        (tool().forever().identity(&(1, None::<u8>)), "null"),
        (tool().window(secs(0)).identity(&1), "window"),
    ] {
        let error = ledger().id_of(intent).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
    ledger()
        .id_of(tool().forever().identity(&json!({ "line2": null })))
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_record_shows_each_identity_field_but_an_oversized_one() {
    let intent = |_: &Refund| {
        let intent = Intent::new("tool").forever().identity(&(1, "null"));
        intent.identity(&"x".repeat(5000)).identity("\"")
    };
    let (ledger, request) = (ledger(), refund(7, 10));
    let stack = Payments::default().behind(IdempotentLayer::new(ledger.clone(), intent));
    call(&stack, request.clone()).await.unwrap();

    let record = ledger.status(intent(&request)).await.unwrap().unwrap();
    assert_eq!(json!(record.identity()), json!([[1, "null"], null, "\""]));
}

#[test]
fn every_part_of_an_intent_changes_its_key() {
    let base = || Intent::new("a").in_run("b").identity("c");
    let intents = [
        base(),
        base().caller("d"),
        base().caller(""),
        base().in_run("d"),
        base().identity("d"),
        base().sequence(0),
        base().sequence(1),
        base().forever(),
        base().window(secs(1)),
        Intent::new("d").in_run("b").identity("c"),
        Intent::new("a").in_run("b").identity("cd"),
    ];
    let count = intents.len();
    let ids = intents.map(|intent| ledger().id_of(intent).unwrap());
    assert_eq!(std::collections::HashSet::from(ids).len(), count);
}

#[tokio::test(start_paused = true)]
async fn a_runs_records_expire_and_once_ever_records_do_not() {
    let (in_run, forever) = (Payments::default(), Payments::default());
    let stacks = [
        in_run.behind(layer(&ledger())),
        forever.behind(layer_by(&ledger(), |refund| intent(refund).forever())),
    ];
    for (run, then, expected) in [("a", 6, 1), ("a", 2, 1), ("a", 0, 2), ("b", 0, 3)] {
        for stack in &stacks {
            call(
                stack,
                Refund {
                    run: run.into(),
                    ..refund(7, 10)
                },
            )
            .await
            .unwrap();
        }
        assert_eq!(
            (in_run.effects().len(), forever.effects().len()),
            (expected, 1)
        );
        sleep(DAY * then).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_forgets_what_is_done_but_not_what_is_in_doubt() {
    let payments = Payments::default().with([Fault::LoseReply]);
    let stack = payments.behind(layer_by(&ledger(), |refund| {
        Intent::new("refund")
            .window(secs(600))
            .identity(&refund.order)
    }));
    call(&stack, refund(1, 10)).await.unwrap_err();
    call(&stack, refund(2, 10)).await.unwrap();

    sleep(secs(599)).await;
    assert!(call(&stack, refund(2, 10)).await.unwrap().replayed);
    sleep(secs(2)).await;
    assert!(!call(&stack, refund(2, 10)).await.unwrap().replayed);
    assert_eq!(code_of(&stack, refund(1, 10)).await, Code::OutcomeUnknown);
}

/// If this changes, the actions in existing stores are forgotten, and run again.
#[tokio::test(start_paused = true)]
async fn the_key_and_body_of_a_plain_record_stay_as_they_are() {
    let store = MemoryStore::new();
    let stack = Payments::default().behind(layer(&Ledger::new(store.clone())));
    call(&stack, refund(7, 10)).await.unwrap();

    let all = Query {
        space: "ledger",
        filter: Filter::All,
        after: None,
        limit: 9,
    };
    let record = store.list(all).await.unwrap().remove(0);
    let mut body: serde_json::Value = serde_json::from_str(record.body(2).unwrap()).unwrap();
    assert!(body["attempt"].take().is_u64());
    let expected = json!({
        "state": "done",
        "action": {
            "tool": "refund",
            "run": "run",
            "identity": [7],
            "matches": "b59af579db430942384d23524700b1e1",
            "lease_ms": 30_000,
            "keep_ms": 604_800_000,
        },
        "attempt": null,
        "result": { "number": 1, "cents": 10, "replayed": false, "change": null },
    });
    assert_eq!(body, expected);
    assert_eq!(
        record.key.to_string(),
        "89b2a81960c55a4a4d40884992b0f9add568ad7b0d40bb4f"
    );
}
