use serde_json::json;
use tower_harness::Code;

use super::desk::Desk;

async fn in_doubt() -> (Desk, String) {
    let desk = Desk::new().await;
    desk.ship(1).await.unwrap_err();
    let id = desk.only_id("ledger");
    (desk, id)
}

#[tokio::test]
async fn a_settled_result_is_replayed() {
    let (desk, id) = in_doubt().await;
    let long = r#"{"value":98765432109876543210}"#;
    desk.fails(
        &["ledger", "settle", &id, "--happened", "--result", long],
        "`value` would be rounded",
    );
    desk.succeeds(&[
        "ledger",
        "settle",
        &id,
        "--happened",
        "--result",
        r#"{"value":7}"#,
    ]);
    let output = desk.ship(1).await.unwrap();
    assert!(output.is_replay());
    assert_eq!(
        (output.value(), desk.received().len()),
        (&json!({ "value": 7 }), 1)
    );

    let record = &desk.json(&["ledger", "list", "--run", "run-1"])[0];
    assert_eq!(
        (&record["result"], &record["settled_by"]),
        (output.value(), &json!("on-call"))
    );
    assert!(desk.json(&["ledger", "list"]).is_empty());
}

#[tokio::test]
async fn what_happened_does_not_run_again_even_without_a_result() {
    let (desk, id) = in_doubt().await;
    let (bare, _) = id.split_once('.').unwrap();
    desk.succeeds(&["ledger", "settle", bare, "--happened"]);
    desk.fails(
        &["ledger", "settle", bare, "--did-not-happen"],
        "not in doubt",
    );
    assert_eq!(
        desk.ship(1).await.unwrap_err().code(),
        Code::ResultUnavailable
    );
    assert_eq!(desk.received().len(), 1);
}

#[tokio::test]
async fn a_finding_about_one_attempt_does_not_settle_the_next() {
    let (desk, id) = in_doubt().await;
    desk.succeeds(&["ledger", "settle", &id, "--did-not-happen"]);
    desk.ship(1).await.unwrap_err();
    assert_eq!(desk.received().len(), 2);
    desk.fails(
        &["ledger", "settle", &id, "--did-not-happen"],
        "has changed",
    );
    assert_ne!(desk.only_id("ledger"), id);
}

#[tokio::test]
async fn an_unclear_settlement_changes_nothing() {
    let (desk, id) = in_doubt().await;
    for (words, because) in [
        (&[][..], "required"),
        (&["--happened", "--did-not-happen"], "cannot be used with"),
        (
            &["--did-not-happen", "--result", "1"],
            "cannot be used with",
        ),
        (&["--happened", "--result", "{oops"], "invalid value"),
    ] {
        desk.fails(&[&["ledger", "settle", &id], words].concat(), because);
    }
    desk.fails(&["ledger", "show", "seven"], "not an id");
    assert_eq!(desk.only_id("ledger"), id);
}

#[tokio::test]
async fn a_closed_pipe_ends_a_list_quietly() {
    let (desk, _) = in_doubt().await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = desk
        .command(&["ledger", "list"])
        .stdout(writer)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[tokio::test]
async fn many_are_settled_by_their_ids_or_their_tool() {
    let desk = Desk::new().await;
    for order in 0..5 {
        desk.ship(order).await.unwrap_err();
    }
    let listed = desk.json(&["ledger", "list"]);
    let id = |at: usize| listed[at]["id"].as_str().unwrap();
    let settle = ["ledger", "settle", "--happened"];
    let with = |words: &[&'static str], ids: &[usize]| -> Vec<&str> {
        let ids = ids.iter().map(|&at| id(at));
        settle.iter().chain(words).copied().chain(ids).collect()
    };
    desk.fails(&with(&[], &[]), "required");
    desk.fails(&with(&["--result", "1"], &[0, 1]), "one id");
    desk.fails(&with(&["--tool", "refund"], &[]), "no such call");
    desk.fails(
        &with(&["--tool", "ship", "--run", "x"], &[]),
        "no such call",
    );
    assert!(desk.succeeds(&with(&[], &[0, 1])).contains("2 of 2"));
    desk.fails(&with(&[], &[1, 2]), "1 of 2 are as they were");
    assert_eq!(desk.json(&["ledger", "list"]).len(), 2);
    assert!(
        desk.succeeds(&with(&["--tool", "ship"], &[]))
            .contains("2 of 2")
    );
    assert!(desk.json(&["ledger", "list"]).is_empty());
    assert_eq!(desk.received().len(), 5);
}
