use serde_json::json;
use tower_harness::Code;

use super::desk::{Desk, SPOOF};

async fn pending() -> (Desk, String) {
    let desk = Desk::new().await;
    let refusal = desk
        .call("refund", json!({ "order": 1 }))
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Code::ApprovalPending);
    let id = desk.only_id("approvals");
    (desk, id)
}

#[tokio::test]
async fn an_approval_lets_the_call_run_and_names_the_login() {
    let (desk, id) = pending().await;
    desk.succeeds(&["approvals", "approve", &id]);
    desk.call("refund", json!({ "order": 1 })).await.unwrap();
    assert_eq!(desk.received(), [json!({ "order": 1 })]);
    assert!(desk.json(&["approvals", "list"]).is_empty());
    assert_eq!(
        desk.json(&["approvals", "list", "--history"])[0]["decided_by"],
        "on-call"
    );
}

#[tokio::test]
async fn an_edit_runs_in_place_of_the_call() {
    let (desk, id) = pending().await;
    desk.fails(
        &["approvals", "approve", &id, "--arguments", "[1]"],
        "expected a map",
    );
    let long = r#"{"order":98765432109876543210}"#;
    desk.fails(
        &["approvals", "approve", &id, "--arguments", long],
        "`order` would be rounded",
    );
    desk.succeeds(&["approvals", "approve", &id, "--arguments", r#"{"order":2}"#]);
    desk.call("refund", json!({ "order": 1 })).await.unwrap();
    assert_eq!(desk.received(), [json!({ "order": 2 })]);
}

#[tokio::test]
async fn a_denial_reaches_the_model_and_stands() {
    let (desk, id) = pending().await;
    desk.succeeds(&[
        "approvals",
        "deny",
        &id,
        "--reason",
        "too late",
        "--by",
        "lead",
    ]);
    desk.fails(
        &["approvals", "approve", &id],
        r#"already denied by "lead""#,
    );
    let refusal = desk
        .call("refund", json!({ "order": 1 }))
        .await
        .unwrap_err();
    assert!(refusal.message().contains("too late"), "{refusal}");
    assert!(desk.received().is_empty());
}

#[tokio::test]
async fn bad_ids_and_names_decide_nothing() {
    let (desk, id) = pending().await;
    desk.fails(&["approvals", "approve", "seven"], "64 hex digits");
    desk.fails(
        &["approvals", "approve", &"0".repeat(64)],
        "no such request",
    );
    desk.fails(&["approvals", "approve", &id, "--by", " "], "blank");
    assert_eq!(desk.only_id("approvals"), id);
}

#[tokio::test]
async fn a_models_text_stays_text() {
    let desk = Desk::new().await;
    for tool in ["refund", "ship"] {
        let call = tower_harness::ToolCall::new(tool, json!({ "order": SPOOF })).in_run(SPOOF);
        assert!(desk.harness.answer(call).await.is_error());
    }
    for noun in ["approvals", "ledger"] {
        let id = desk.only_id(noun);
        for words in [
            &[noun, "list"][..],
            &[noun, "list", "--json"],
            &[noun, "show", &id],
        ] {
            let shown = desk.succeeds(words);
            assert!(
                shown.contains("forged") && !shown.contains("\nforged"),
                "{shown}"
            );
            assert!(
                !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
                "{shown:?}"
            );
        }
        assert_eq!(
            desk.json(&[noun, "show", &id])[0]["arguments"]["order"],
            SPOOF
        );
    }
}
