use serde_json::json;

use super::{super::downstream::Act, *};

#[tokio::test(start_paused = true)]
async fn a_program_lists_edits_and_denies() {
    let world = World::default();
    let agent = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    for number in [1, 2] {
        send(&agent, order("pay", number)).await;
        tokio::time::sleep(MINUTE).await;
    }
    let (al, bo) = (
        Reviewer::apart(&world, "al").await,
        Reviewer::apart(&world, "bo").await,
    );
    let first = bo.read("requests?limit=1").await;
    let after = first["next"].as_str().unwrap();
    let second = bo.read(&format!("requests?after={after}")).await;
    assert_eq!(second["next"], Value::Null);
    let [first, second] =
        [first, second].map(|it| format!("requests/{}", it["requests"][0]["id"].as_str().unwrap()));
    assert_eq!(bo.read(&first).await["schema"]["type"], "object");

    let edit = json!({ "arguments": { "order": 1, "cents": 5 } });
    let (status, decided) = bo.tell(&format!("{first}/approve"), &edit).await;
    assert_eq!((status, &decided["decided_by"]), (200, &json!("bo")));
    assert_eq!(bo.tell(&format!("{first}/approve"), &edit).await.0, 200);
    let (status, late) = al.tell(&format!("{first}/approve"), &edit).await;
    assert_eq!(
        (status, &late["request"]["decided_by"]),
        (409, &json!("bo"))
    );
    let reason = json!({ "reason": "no such order" });
    assert_eq!(al.tell(&format!("{second}/deny"), reason).await.0, 200);

    assert_eq!(send(&agent, order("pay", 1)).await, Told::Ran);
    assert!(
        agent
            .answer(order("pay", 2))
            .await
            .text()
            .contains("no such order")
    );
    assert_eq!(world.downstream.effects("pay"), [edit["arguments"].clone()]);
    assert_eq!(al.read(&first).await["call"], "done");
}

#[tokio::test(start_paused = true)]
async fn a_mistaken_or_foreign_request_decides_nothing() {
    let world = World::default();
    let agent = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    send(&agent, order("pay", 1)).await;
    let mut bo = Reviewer::apart(&world, "bo").await;
    let path = format!("requests/{}/approve", only_request(&agent).await.id);
    for (body, status) in [
        (r#"{"argument": {"order": 2}}"#, 400),
        (r#"{"arguments": null}"#, 422),
        (r#"{"arguments": {"order": 98765432109876543210}}"#, 422),
        ("[]", 400),
        ("{", 400),
    ] {
        let (got, problem) = bo.tell(&path, body).await;
        assert_eq!(
            (got, &problem["status"]),
            (status, &json!(status)),
            "{body}"
        );
    }
    for (path, status) in [
        ("requests?limit=0", 400),
        ("requests/7", 400),
        ("nothing", 404),
    ] {
        assert_eq!(bo.get(&format!("api/{path}")).await.status, status);
    }
    for header in [
        ("origin", "https://elsewhere.test"),
        ("sec-fetch-site", "cross-site"),
    ] {
        let request = Request::post(format!("/api/{path}")).header(header.0, header.1);
        assert_eq!(bo.send(request, String::new()).await.status, 403);
    }

    agent.approvals().bar_token(&bo.token).await.unwrap();
    assert_eq!(bo.tell(&path, "").await.0, 403);
    bo.token = "somebody-else".into();
    assert_eq!(bo.get("api/requests").await.status, 401);
    only_request(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_program_settles_one_doubt_or_several() {
    let world = World::default();
    let agent = world.harness(&write("ship", "auto", &[BY_ORDER])).await;
    for (number, act) in [(0, Act::Lose), (1, Act::Miss), (2, Act::Miss)] {
        (world.leave_in_doubt(&agent, order("ship", number), act)).await;
    }
    let (al, bo) = (
        Reviewer::apart(&world, "al").await,
        Reviewer::apart(&world, "bo").await,
    );
    let listed = bo.read("doubts").await;
    assert!(
        listed["doubts"][0]["cause"]
            .as_str()
            .unwrap()
            .starts_with("TIMEOUT")
    );
    let ids = [0, 1, 2].map(|index| listed["doubts"][index]["id"].as_str().unwrap());

    let path = format!("doubts/{}/settle", ids[0]);
    assert_eq!(bo.tell(&path, "{}").await.0, 400);
    let said = json!({ "happened": true, "result": { "ticket": 1 } });
    assert_eq!(bo.tell(&path, said).await.1["status"], "done");
    let (status, late) = al.tell(&path, json!({ "happened": false })).await;
    assert_eq!(
        (status, &late["doubt"]["resolutions"][0]["by"]),
        (409, &json!("bo"))
    );

    let (_, answer) = (al.tell("doubts/settle", json!({ "ids": ids, "happened": false }))).await;
    assert_eq!(answer["settled"], json!(ids[1..]));
    assert_eq!(answer["refused"][0]["id"], ids[0]);
    for (number, told) in [(0, Told::Replayed), (1, Told::Ran), (2, Told::Ran)] {
        assert_eq!(send(&agent, order("ship", number)).await, told);
    }
    assert_eq!(world.count("ship"), 3);
    assert_eq!(
        al.read("settlements").await["settlements"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}
