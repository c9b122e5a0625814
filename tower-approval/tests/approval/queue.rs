use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_approval::{ApprovalLayer, Approvals, PageToken, Request, RequestId};
use tower_classify::Code;
use tower_state_store::{Entry, Filter, MemoryStore, Query, Record, Store};

use crate::bank::*;

async fn ask(approvals: &Approvals, amounts: impl Iterator<Item = u64>) {
    let gate = ApprovalLayer::new(approvals.clone(), review).wait(Duration::ZERO);
    let refunds = Bank::default().behind(gate);
    for cents in amounts {
        assert_eq!(code(&refunds, refund(cents)).await, Code::ApprovalPending);
    }
}

fn amounts(requests: &[Request]) -> Vec<u64> {
    requests
        .iter()
        .filter_map(|request| request.arguments["cents"].as_u64())
        .collect()
}

pub(crate) async fn first_record(store: &MemoryStore) -> Record {
    let query = Query {
        space: "approval",
        filter: Filter::All,
        after: None,
        limit: 1,
    };
    store.list(query).await.unwrap().remove(0)
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_oldest_first_and_the_history_newest_first() {
    let approvals = approvals();
    ask(&approvals, 0..600).await;
    let pending = approvals.pending().await.unwrap();
    assert_eq!(amounts(&pending), Vec::from_iter(0..600));
    for request in &pending[..4] {
        approvals.approve(request, "reviewer").await.unwrap();
        sleep(SECOND).await;
    }

    let first = approvals.history(None, 2).await.unwrap();
    let token = first.next.unwrap().to_string().parse().unwrap();
    let second = approvals.history(Some(token), 2).await.unwrap();
    assert_eq!(amounts(&first.requests), [3, 2]);
    assert_eq!((amounts(&second.requests), second.next), (vec![1, 0], None));

    sleep(48 * HOUR).await;
    assert_no_prompt(&approvals).await;
    let kept = approvals.get(&pending[0]).await.unwrap();
    assert_eq!(kept.decision.unwrap().by, "reviewer");
}

#[tokio::test(start_paused = true)]
async fn records_are_readable_json_of_format_2() {
    let store = MemoryStore::new();
    ask(&Approvals::new(store.clone()), 10..11).await;
    let entry = first_record(&store).await.entry;
    let body: Value = serde_json::from_str(&entry.body).unwrap();
    assert_eq!(entry.format, 2);
    assert_eq!(
        json!([
            body["tool"],
            body["risk"],
            body["status"],
            body["arguments"]
        ]),
        json!(["refund", "review", "pending", refund(10)])
    );
    // Keys are stored, so a change in how they are made would lose every open request.
    assert_eq!(
        &body["id"].as_str().unwrap()[16..],
        "34a6ff00e7831876d06b9a5bb217ba82cd1850768db7db5a"
    );
}

#[tokio::test(start_paused = true)]
async fn a_damaged_record_fails_only_its_own_call() {
    let store = MemoryStore::new();
    let approvals = Approvals::new(store.clone());
    ask(&approvals, 1..3).await;
    let Record { key, entry, .. } = first_record(&store).await;
    let damaged = Entry::new(1, "{".into()).tagged("pending");
    let _ = store.swap(key, entry.version, damaged).await.unwrap();

    assert_eq!(amounts(&approvals.pending().await.unwrap()), [2]);
    assert_eq!(
        code(&reviewed(&approvals).1, refund(1)).await,
        Code::StoreUnavailable
    );
}

#[test]
fn bad_ids_and_page_tokens_are_errors() {
    for text in [
        "",
        "7",
        &"é".repeat(32),
        &"g".repeat(64),
        &"0".repeat(65),
        "1-",
    ] {
        assert!(text.parse::<RequestId>().is_err());
        assert!(text.parse::<PageToken>().is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_text_pushes_nothing_else_out_of_the_summary() {
    let approvals = approvals();
    let reason = "x".repeat(1000);
    code(
        &reviewed(&approvals).1,
        Refund {
            reason,
            ..refund(10)
        },
    )
    .await;
    let summary = the_request(&approvals).await.summary;
    assert!(summary.starts_with(r#"{"cents":10,"run":"run-1","reason":"xx"#));
}
