//! An edit is checked where it is made, also by a process that has no tools.

use std::sync::{Arc, OnceLock};

use serde_json::json;
use tower_harness::{Policy, approval::ApprovalError};

use super::*;

/// Its fields are `body`, `cents` and `order`, in that order.
async fn asked(world: &mut World, body: &str) -> (Harness, tower_harness::ToolCall) {
    let cents = json!({ "type": "integer", "maximum": 9000, "description": "In euro cents." });
    let fields = json!({ "order": {}, "cents": cents, "body": { "type": "string" } });
    world.define("pay", object(fields));
    let agent = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    let pay = call("pay", json!({ "order": 7, "cents": 8000, "body": body }));
    assert_eq!(send(&agent, pay.clone()).await, PENDING);
    (agent, pay)
}

fn form<'a>(body: &'a str, cents: &'a str, order: &'a str) -> [(&'a str, &'a str); 4] {
    [
        ("verdict", "edit"),
        ("field-0", body),
        ("field-1", cents),
        ("field-2", order),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_bad_value_gets_its_error_beside_the_field_and_the_text_is_kept() {
    let mut world = World::default();
    let (agent, pay) = asked(&mut world, "late").await;
    let (bo, page) = (Reviewer::apart(&world, "bo").await, only_page(&agent).await);
    bo.get(&format!("{page}&edit")).await.says("In euro cents.");

    for (cents, order, field, why) in [
        ("\"35.00\"", "7", "field-1", "must be of type integer"),
        ("35.00", "7", "field-1", "must be a whole number"),
        ("35,00", "7", "field-1", "not a number"),
        ("9001", "8", "field-1", "9000"),
        ("35", "null", "field-2", "says which action this is"),
        ("35", "98765432109876543210", "field-2", "would be rounded"),
    ] {
        let answer = bo.post(&page, &form("very late", cents, order)).await;
        assert_eq!(answer.says(why).status, 422);
        assert_eq!(
            answer.values("aria-describedby=\""),
            [format!("{field}-problem")]
        );
        let kept = ["very late", &cents.replace('"', "&#34;"), order];
        assert_eq!(answer.values("<input value=\""), kept);
        assert!(!answer.html.contains("value=\"approve\""));
        assert_eq!(send(&agent, pay.clone()).await, PENDING);
    }

    let answer = bo.post(&page, &form("a\r\nb", "3500", "7")).await;
    bo.get(&answer.location)
        .await
        .says("Approved with changes by bo");
    assert_eq!(send(&agent, pay).await, Told::Ran);
    let sent = json!({ "order": 7, "cents": 3500, "body": "a\nb" });
    assert_eq!(world.downstream.effects("pay"), [sent]);
    assert!(
        bo.get(&page)
            .await
            .html
            .contains("<del><code>8000</code></del>")
    );
}

#[tokio::test(start_paused = true)]
async fn text_that_a_browser_would_change_is_edited_as_json() {
    let (mut world, body) = (World::default(), "a\r\nb\u{202e}");
    let (agent, pay) = asked(&mut world, body).await;
    let (bo, page) = (Reviewer::apart(&world, "bo").await, only_page(&agent).await);
    let editor = bo.get(&format!("{page}&edit")).await;
    let shown = editor.values("<input value=\"")[0].replace("&#34;", "\"");
    assert_eq!(shown, r#""a\r\nb\u202e""#);

    assert_eq!(bo.post(&page, &form(&shown, "1", "7")).await.status, 303);
    assert_eq!(send(&agent, pay).await, Told::Ran);
    assert_eq!(world.downstream.effects("pay")[0]["body"], body);
}

#[tokio::test(start_paused = true)]
async fn the_api_and_the_library_refuse_it_too() {
    let mut world = World::default();
    let (agent, pay) = asked(&mut world, "late").await;
    let (id, bad) = (
        only_request(&agent).await.id,
        json!({ "order": 7, "cents": "35.00" }),
    );

    let bo = Reviewer::apart(&world, "bo").await;
    let path = format!("requests/{id}/approve");
    let (status, answer) = bo.tell(&path, json!({ "arguments": bad })).await;
    assert_eq!(
        (status, &answer["faults"][0]["field"]),
        (422, &json!("cents"))
    );

    let kept = Arc::new(OnceLock::new());
    let keep = kept.clone();
    let builder = Harness::builder(Policy::new()).store(world.store.connect());
    let builder = builder.approvals(move |approvals| {
        let own = approvals.validate_edits(|_, edit| match edit["cents"] == 13 {
            true => Err("unlucky"),
            false => Ok(()),
        });
        keep.get_or_init(|| own).clone()
    });
    let toolless = builder.build().await.unwrap();
    for approvals in [
        &agent.approvals(),
        &toolless.approvals(),
        kept.get().unwrap(),
    ] {
        let refused = approvals.edit(id, "bo", bad.clone()).await;
        assert!(matches!(refused, Err(ApprovalError::InvalidEdit(why)) if why.contains("`cents`")));
    }
    let unlucky = json!({ "order": 7, "cents": 13 });
    assert!(toolless.approvals().edit(id, "bo", unlucky).await.is_err());
    assert_eq!((send(&agent, pay).await, world.count("pay")), (PENDING, 0));
}

#[tokio::test(start_paused = true)]
async fn an_edit_adds_no_argument_that_the_tool_lacks() {
    let world = World::default();
    let agent = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    let pay = call("pay", json!({ "order": 7, "cents": 8000, "odd": 1 }));
    assert_eq!(send(&agent, pay.clone()).await, PENDING);
    let path = format!("requests/{}/approve", only_request(&agent).await.id);
    let bo = Reviewer::apart(&world, "bo").await;

    let misspelt = json!({ "arguments": { "order": 7, "cent": 40 } });
    let (status, answer) = bo.tell(&path, misspelt).await;
    assert_eq!(
        (status, &answer["faults"][0]["field"]),
        (422, &json!("cent"))
    );

    let edit = json!({ "order": 7, "cents": 40, "odd": 1, "note": "part" });
    assert_eq!(bo.tell(&path, json!({ "arguments": edit })).await.0, 200);
    send(&agent, pay).await;
    assert_eq!(world.downstream.effects("pay"), [edit]);
}
