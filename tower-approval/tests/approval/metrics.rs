use std::collections::BTreeMap;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use serde_json::json;
use tower_approval::ApprovalLayer;

use crate::bank::*;

#[tokio::test(start_paused = true)]
async fn each_outcome_is_counted_by_tool() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let approvals = approvals().expires_after(6 * MINUTE);
    let (bank, refunds) = reviewed(&approvals);
    let gate = ApprovalLayer::new(approvals.clone(), review);
    let ledgered = bank.between(
        &ledger(),
        gate.apply_edit(|_, edit| serde_json::from_value(edit)),
    );

    let twins = [
        start(&refunds, refund(1)).await,
        start(&refunds, refund(1)).await,
    ];
    approve(&approvals).await;
    for twin in twins {
        let _ = twin.await;
    }

    let denied = start(&refunds, refund(2)).await;
    approvals
        .deny(&the_request(&approvals).await, "reviewer", "")
        .await
        .unwrap();
    failure(denied).await;

    bank.next_call(Fault::LoseReply);
    let edited = start(&ledgered, refund(3)).await;
    approvals
        .edit(&the_request(&approvals).await, "reviewer", json!(refund(4)))
        .await
        .unwrap();
    failure(edited).await;
    start(&ledgered, refund(3)).await.await.unwrap().unwrap();

    code(&refunds, refund(5)).await;
    code(&refunds, refund(5)).await;

    let mut counts = BTreeMap::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
        if let ("tool_approvals_total", DebugValue::Counter(count)) = (key.key().name(), value) {
            assert_eq!(labels[0], "refund");
            counts.insert(labels[1].to_owned(), count);
        }
    }
    let expected = json!({
        "requested": 4, "approved": 1, "duplicate": 1, "denied": 1,
        "edited": 1, "recovery": 1, "pending": 1, "unavailable": 1,
    });
    assert_eq!(json!(counts), expected);
}
