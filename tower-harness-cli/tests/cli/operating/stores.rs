use super::desk::Desk;

const COMMANDS: [&[&str]; 4] = [
    &["runs", "list"],
    &["approvals", "list"],
    &["ledger", "list"],
    &["review"],
];

#[tokio::test]
async fn the_default_store_is_beside_the_policy() {
    let desk = Desk::new().await;
    desk.ship(1).await.unwrap_err();
    desk.rewrite_policy("");
    assert_eq!(desk.json(&["ledger", "list"])[0]["tool"], "ship");
}

#[tokio::test]
async fn a_store_that_would_be_new_is_refused() {
    let desk = Desk::new().await;
    for (url, because) in [
        ("memory:", "no other process"),
        ("sqlite:typo.db", "typo.db does not exist"),
    ] {
        desk.rewrite_policy(&format!("store.url = '{url}'"));
        COMMANDS.iter().for_each(|words| desk.fails(words, because));
    }
    assert!(!desk.folder.path().join("typo.db").exists());
}
