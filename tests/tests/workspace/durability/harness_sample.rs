//! `format-N-harness.sql` is a store as a harness of that format wrote it. Each record must go on
//! binding as it did then.

use std::{mem, time::Duration};

use serde_json::{Value, json};
use tower_approval::Request;
use tower_harness::{Harness, OnFailure, RunStatus, Settlement, ToolCall};
use workspace_tests::desk::{Desk, call, changed_call, stay};

use super::{databases::Database, on_both_databases, sample::load_aged};

/// Runs each test on the sample. `key` is the one that its keyed doubt was sent with.
macro_rules! on_sample {
    ($name:ident, $file:literal, $key:literal $(, $own:ident)*) => {
        on_sample!(@each $name, $file, $key: $($own,)*
            results_are_replayed,
            results_keep_their_scope_and_their_values,
            doubts_are_held_until_they_are_settled,
            doubts_are_recovered_under_the_approvals_that_they_took,
            requests_and_decisions_hold,
            edits_hold,
            bookings_are_reopened_by_old_and_new_cancellations,
            runs_go_on_from_where_they_were
        );
    };
    (@each $name:ident, $file:literal, $key:literal: $($test:ident),+) => {
        mod $name {
            use super::{Database, Upgraded, on_both_databases};

            $(async fn $test(database: Database) {
                super::$test(Upgraded::load(&database, include_str!($file), $key).await).await;
            })+
            on_both_databases!($($test),+);
        }
    };
}

on_sample!(
    format_1,
    "format-1-harness.sql",
    "ecb46fa2564706fce65964bddf6575f0",
    calls_that_are_now_alike_keep_their_own_results
);
on_sample!(
    format_2,
    "format-2-harness.sql",
    "a34b9067b49918ccb8c0459a864032c9"
);

struct Upgraded {
    desk: Desk,
    harness: Harness,
    key: &'static str,
}

impl Upgraded {
    async fn load(database: &Database, sample: &str, key: &'static str) -> Self {
        // The dates in the bodies are made old too, so that the test is the same on any day, and the
        // uptimes are another machine's.
        let sample = sample
            .replace("2027-01-02T", "2020-01-02T")
            .replace(r#""uptime":"#, r#""_":"#);
        load_aged(database, &sample, Duration::from_hours(400 * 24)).await;
        let desk = Desk::new("new");
        let harness = desk.harness(database.open().await).await.unwrap();
        Self { desk, harness, key }
    }

    /// The result, or the failure's code.
    async fn answer(&self, call: ToolCall) -> String {
        match self.harness.answer(call).await.outcome {
            Ok(output) => output.value().as_str().unwrap().to_owned(),
            Err(failure) => failure.code().as_str().to_owned(),
        }
    }

    /// The arguments of the writes since this was last asked.
    fn sent(&self) -> Vec<Value> {
        let requests = mem::take(&mut *self.desk.requests.lock());
        requests
            .into_iter()
            .map(|(_, arguments)| arguments)
            .collect()
    }

    /// Asserts the writes since this was last asked, each as its tool and guest.
    #[track_caller]
    fn assert_sent(&self, expected: &[&str]) {
        let requests = mem::take(&mut *self.desk.requests.lock());
        let name = |(tool, arguments): &(String, Value)| {
            format!("{tool} {}", arguments["guest"].as_str().unwrap())
        };
        assert_eq!(Vec::from_iter(requests.iter().map(name)), expected);
    }

    async fn pending(&self) -> Vec<Request> {
        self.harness.approvals().pending().await.unwrap()
    }

    async fn approve(&self, run: &str) {
        let mut requests = self.pending().await;
        requests.retain(|request| request.run.as_deref() == Some(run));
        let [request] = requests.try_into().unwrap();
        self.harness
            .approvals()
            .approve(&request, "bo")
            .await
            .unwrap();
    }
}

fn with(name: &str, field: &str, value: Value) -> ToolCall {
    changed_call(name, |arguments| arguments[field] = value)
}

fn without(name: &str, field: &str) -> ToolCall {
    changed_call(name, |arguments| {
        drop(arguments.as_object_mut().unwrap().remove(field))
    })
}

async fn results_are_replayed(store: Upgraded) {
    for (name, result) in [
        ("mixed case", "old invite Sam@Example.com"),
        ("hash", "old invite #7"),
        ("null beside", "old invite  Al "),
        ("null", "old order Bo"),
        ("default", "old order Cy"),
        ("nested default", "old order Di"),
        ("invented", "old order Ed"),
        ("once ever", "old enrol Flo"),
        ("once ever, no run", "old enrol #8"),
        ("no run", "old invite Gus"),
    ] {
        let result = (Ok(&json!(result)), true);
        let outcome = store.harness.answer(call(name)).await.outcome;
        let is_replay = outcome.as_ref().is_ok_and(|output| output.is_replay());
        let value = outcome
            .as_ref()
            .map(|output| output.value())
            .map_err(ToString::to_string);
        assert_eq!((value, is_replay), result, "{name}");
    }
    assert_eq!(
        store.answer(with("hash", "body", json!("Do come"))).await,
        "old invite #7"
    );
    assert_eq!(
        store.answer(without("default", "currency")).await,
        "old order Cy"
    );
    store.assert_sent(&[]);
}

async fn calls_that_are_now_alike_keep_their_own_results(store: Upgraded) {
    assert_eq!(
        store.answer(call("lower case")).await,
        "old invite sam@example.com"
    );
    assert_eq!(store.answer(call("digit")).await, "old invite 7");
    assert_eq!(store.answer(without("null", "note")).await, "old order Bo");
    store.assert_sent(&[]);
}

async fn results_keep_their_scope_and_their_values(store: Upgraded) {
    for (call, answer) in [
        (with("mixed case", "cents", json!(6)), "CONFLICT"),
        (without("invented", "please"), "CONFLICT"),
        (call("once ever").in_run("later"), "old enrol Flo"),
        (call("once ever, no run").in_run("later"), "old enrol #8"),
        (call("once ever").by_caller("zoe"), "new enrol Flo"),
        (call("hash").in_run("later"), "new invite #7"),
        (with("default", "currency", json!("USD")), "new order Cy"),
    ] {
        assert_eq!(store.answer(call).await, answer);
    }
    store.assert_sent(&["enrol Flo", "invite #7", "order Cy"]);
}

async fn doubts_are_held_until_they_are_settled(store: Upgraded) {
    for name in ["doubt", "doubt, no run"] {
        assert_eq!(store.answer(call(name)).await, "OUTCOME_UNKNOWN", "{name}");
    }
    store.assert_sent(&[]);

    let doubts = store
        .harness
        .ledger()
        .in_doubt(None, 9)
        .await
        .unwrap()
        .records;
    assert_eq!(doubts.len(), 5);
    for (tool, settlement) in [
        ("invite", Settlement::Happened(Some(json!("by hand")))),
        ("order", Settlement::DidNotHappen),
    ] {
        let record = doubts.iter().find(|record| record.tool() == tool).unwrap();
        store
            .harness
            .settle(&record.into(), settlement, "al")
            .await
            .unwrap();
    }
    for _ in 0..2 {
        assert_eq!(store.answer(call("doubt")).await, "by hand");
        assert_eq!(store.answer(call("doubt, no run")).await, "new order Ida");
    }
    store.assert_sent(&["order Ida"]);
}

async fn doubts_are_recovered_under_the_approvals_that_they_took(store: Upgraded) {
    let pending = store.pending().await;
    for _ in 0..2 {
        assert_eq!(
            store
                .answer(with("keyed doubt", "body", json!("Cheers")))
                .await,
            "new pay Jo"
        );
    }
    // The downstream has seen this key, and would take any other for a new payment.
    assert_eq!(
        store.sent(),
        [json!({ "guest": "Jo", "body": "Thanks", "note": null, "key": store.key })]
    );

    for _ in 0..2 {
        assert_eq!(store.answer(call("applied doubt")).await, "found");
        assert_eq!(store.answer(call("unapplied doubt")).await, "new mail Lu");
    }
    store.assert_sent(&["mail Lu"]);
    assert_eq!(store.pending().await, pending);
}

async fn requests_and_decisions_hold(store: Upgraded) {
    let pending = store.pending().await;
    let reworded = |name| with(name, "body", json!("Cheers"));
    for (call, answer) in [
        (call("pending"), "APPROVAL_PENDING"),
        (reworded("pending"), "APPROVAL_PENDING"),
        (call("denied"), "DENIED"),
        (reworded("denied"), "DENIED"),
        (call("denied, no run"), "DENIED"),
        (reworded("approved"), "new pay Ned"),
        (call("approved"), "new pay Ned"),
        (call("approved, no run"), "new pay #9"),
    ] {
        assert_eq!(store.answer(call).await, answer);
    }
    assert_eq!(store.pending().await, pending);
    store.assert_sent(&["pay Ned", "pay #9"]);

    store.approve("gate").await;
    for call in [reworded("pending"), call("pending")] {
        assert_eq!(store.answer(call).await, "new pay Max");
    }
    let [sent] = store.sent().try_into().unwrap();
    assert_eq!(sent["body"], "Thanks");
}

async fn edits_hold(store: Upgraded) {
    let pending = store.pending().await;
    for (name, result, edit) in [
        (
            "used edit",
            "old pay Pia",
            json!({ "guest": "Pia", "cents": 40 }),
        ),
        ("corrected", "old pay Quinn", json!({ "guest": "Quinn" })),
        (
            "unused edit",
            "new pay Oz",
            json!({ "guest": "Oz", "cents": 40 }),
        ),
    ] {
        for _ in 0..2 {
            let output = store.harness.answer(call(name)).await.outcome.unwrap();
            assert_eq!(
                (output.value(), output.edited_arguments()),
                (&json!(result), Some(&edit))
            );
        }
    }
    assert_eq!(
        store
            .answer(with("corrected", "guest", json!("Quinn")))
            .await,
        "old pay Quinn"
    );
    let [sent] = store.sent().try_into().unwrap();
    assert_eq!(sent["cents"], 40);
    assert_eq!(store.pending().await, pending);
}

async fn bookings_are_reopened_by_old_and_new_cancellations(store: Upgraded) {
    for (call, answer) in [
        (call("reopened"), "new book Tom"),
        (call("reopener"), "old cancel Tom"),
        (call("reopened"), "new book Tom"),
        (call("standing"), "old book Uma"),
        (with("reopener", "guest", json!("Uma")), "new cancel Uma"),
        (call("standing"), "new book Uma"),
        (call("standing"), "new book Uma"),
        (call("reopened"), "new book Tom"),
    ] {
        assert_eq!(store.answer(call).await, answer);
    }
    store.assert_sent(&["book Tom", "cancel Uma", "book Uma"]);
}

async fn runs_go_on_from_where_they_were(store: Upgraded) {
    let (sagas, stays) = (
        store.harness.sagas(),
        store.harness.workflow(OnFailure::Compensate),
    );
    assert_eq!(sagas.unfinished(None, 9).await.unwrap().runs.len(), 3);
    let go = async |id| stays.run(("ana", id), stay).await.unwrap().report;

    assert_eq!(go("waiting").await.status, Some(RunStatus::Suspended));
    store.approve("waiting").await;
    let report = go("waiting").await;
    assert_eq!(
        (report.status, report.done.len()),
        (Some(RunStatus::Finished), 4)
    );
    store.assert_sent(&["pay Vic"]);

    let report = go("half-undone").await;
    assert_eq!(
        (report.status, report.undone.len()),
        (Some(RunStatus::RolledBack), 3)
    );
    store.assert_sent(&["give_back Vic", "cancel Vic"]);

    let report = stays.roll_back(("ana", "abandoned")).await.unwrap();
    assert_eq!((report.undone.len(), report.undo_failed.len()), (2, 1));
    store.assert_sent(&["cancel #10", "cancel Vic"]);
    assert_eq!(sagas.unfinished(None, 9).await.unwrap().runs.len(), 1);
}
