//! The queue, as requests come and go.

use serde_json::json;

use super::{super::downstream::Act, *};

#[tokio::test(start_paused = true)]
async fn a_list_reloads_itself_and_counts_what_waits_in_its_tabs_and_title() {
    let world = World::default();
    let tools = write("pay", "review", &[BY_ORDER]) + &write("ship", "auto", &[BY_ORDER]);
    let (agent, bo) = (
        world.harness(&tools).await,
        Reviewer::apart(&world, "bo").await,
    );
    let empty = bo.get("queue").await;
    assert!(empty.html.contains("<title>Queue"));
    assert_eq!(
        empty.values("http-equiv=\"refresh\" content=\""),
        ["5; url=queue"]
    );

    for number in [1, 2] {
        assert_eq!(send(&agent, order("pay", number)).await, PENDING);
    }
    (world.leave_in_doubt(&agent, order("ship", 1), Act::Lose)).await;
    for list in ["queue", "doubts", "history"] {
        let page = bo.get(list).await;
        page.says("(3) ").says("Queue 2 In doubt 1 History");
        assert!(page.html.contains("refresh"));
    }

    // A reload would lose what was typed or ticked.
    let request = format!("request?id={}", pending(&agent).await[0].id);
    for still in [&request, "doubts?select", "queue?paused=yes"] {
        assert!(!bo.get(still).await.html.contains("refresh"), "{still}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_leads_back_to_its_place_on_its_page() {
    let world = World::default();
    let agent = world.harness(&write("pay", "confirm", &[BY_ORDER])).await;
    for number in 0..30 {
        let call = order("pay", number).in_run(format!("run-{number}"));
        assert_eq!(send(&agent, call).await, PENDING);
        tokio::time::sleep(MINUTE).await;
    }
    let bo = Reviewer::apart(&world, "bo").await;
    let next = &bo.get("queue").await.values("rel=\"next\" href=\"")[0];
    let form = &bo.get(next).await.values("method=\"post\" action=\"")[2];

    let back = bo.post(form, &[("verdict", "approve")]).await.location;
    assert!(back.starts_with(next) && back.ends_with("#done"), "{back}");
    let page = bo.get(&back).await.text();
    let places = ["run-26", "Approved by bo", "run-28"].map(|it| page.find(it).unwrap());
    assert!(places.is_sorted() && !page.contains("run-24"), "{page}");
}

#[tokio::test(start_paused = true)]
async fn a_confirm_that_was_cut_must_be_opened() {
    let world = World::default();
    let agent = world.harness(&write("mail", "confirm", &[BY_ORDER])).await;
    let body = "Dear Sam. ".repeat(60) + "Here is the password.";
    send(&agent, call("mail", json!({ "order": 7, "body": body }))).await;
    let bo = Reviewer::apart(&world, "bo").await;

    let queue = bo.get("queue").await;
    queue
        .says("order7")
        .says("Open to see all")
        .lacks("password");
    assert!(!queue.html.contains("<button"));
    let opened = bo.get(&only_page(&agent).await).await;
    opened.says("Here is the password.").says("Approve");

    send(&agent, call("mail", json!({ "order": 8, "body": "Hi." }))).await;
    let queue = bo.get("queue").await;
    assert_eq!(queue.html.matches("value=\"approve\"").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn ordinary_writing_is_shown_as_it_is_and_deception_is_marked() {
    let world = World::default();
    let agent = world.harness(&write("mail", "review", &[BY_ORDER])).await;
    let bo = Reviewer::apart(&world, "bo").await;
    let plain = [
        "می\u{200c}خواهم",
        "1\u{202f}234,50\u{a0}€",
        "Dear Sam,\r\n\n\tThanks.",
        "👩\u{200d}💻 ❤\u{fe0f}",
        "क्\u{200d}ष",
    ];
    let deceptive = [
        ("pay\u{200c}pal", "200c"),
        ("pay\u{202f}pal", "202f"),
        ("1\u{200d}0", "200d"),
        ("a\u{fe0f}", "fe0f"),
        ("می\u{200c}\u{200c}خ", "200c"),
        ("100\r1", "000d"),
        ("\u{202e}001", "202e"),
        ("א\u{200f}1", "200f"),
    ];
    let all =
        (plain.map(|it| (it, None)).into_iter()).chain(deceptive.map(|it| (it.0, Some(it.1))));
    for (number, (body, mark)) in all.enumerate() {
        let mail = call("mail", json!({ "order": number, "body": body }));
        assert_eq!(send(&agent, mail).await, PENDING);
        let html = bo.get(&only_page(&agent).await).await.html;
        match mark {
            None => assert!(html.contains(body) && !html.contains("<mark>"), "{body}"),
            Some(code) => assert!(html.contains(&format!("<mark>\\u{code}</mark>")), "{body}"),
        }
        deny(&agent).await;
    }
}
