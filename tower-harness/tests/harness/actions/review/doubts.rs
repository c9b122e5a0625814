//! Settling doubts on the page.

use tokio::time::sleep;

use super::{
    super::{downstream::Act, world},
    *,
};

async fn in_doubt(keys: &[&str], orders: u64) -> (World, Harness, Reviewer) {
    let world = World::default();
    let agent = world.harness(&write("ship", "auto", keys)).await;
    for number in 0..orders {
        (world.leave_in_doubt(&agent, order("ship", number), Act::InternalError)).await;
    }
    let reviewer = Reviewer::at(&agent, "bo");
    (world, agent, reviewer)
}

#[tokio::test(start_paused = true)]
async fn a_card_has_the_cause_and_only_a_key_that_was_sent() {
    for (keys, has_key) in [(&[BY_ORDER][..], false), (&[BY_ORDER, KEYED], true)] {
        let (_world, agent, bo) = in_doubt(keys, 1).await;
        let key = world::doubts(&agent).await[0].downstream_key().to_string();
        for path in ["doubts", &format!("doubts?id={}", only_doubt(&agent).await)] {
            let page = bo.get(path).await;
            assert_eq!(page.says("internal error").text().contains(&key), has_key);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_did_not_needs_a_confirmation() {
    let (world, agent, bo) = in_doubt(&[BY_ORDER], 1).await;
    let id = only_doubt(&agent).await;
    let mut form = vec![("id", &*id), ("button", "did-not")];
    bo.post("doubts", &form).await.says("it then happens twice");
    assert!(!send(&agent, order("ship", 0)).await.is_success());
    assert_eq!(world.count("ship"), 0);

    form.push(("confirmed", "yes"));
    let back = bo.post("doubts", &form).await.location;
    bo.get(&back).await.says("bo said that it did not happen.");
    assert_eq!(send(&agent, order("ship", 0)).await, Told::Ran);
    assert_eq!(world.count("ship"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_settlement_is_kept_and_a_contradiction_is_told_of_it() {
    let (world, agent, bo) = in_doubt(&[BY_ORDER], 1).await;
    let (al, id) = (
        Reviewer::apart(&world, "al").await,
        only_doubt(&agent).await,
    );
    let say = |button| [("id", &*id), ("button", button), ("confirmed", "yes")];
    for _twice in 0..2 {
        assert_eq!(bo.post("doubts", &say("did-not")).await.status, 303);
    }
    // A new attempt takes the record's place, and is in doubt too.
    (world.leave_in_doubt(&agent, order("ship", 0), Act::Miss)).await;
    let late = al.post("doubts", &say("happened")).await;
    late.says("Nothing was recorded")
        .says("bo said that it did not happen.");
    assert_eq!((late.status, world::doubts(&agent).await.len()), (409, 1));

    sleep(MINUTE).await;
    settle(&agent, happened()).await;
    sleep(30 * DAY).await;
    for path in ["history?of=doubts", &format!("doubts?id={id}")] {
        let page = al.get(path).await;
        page.says("bo said that it did not happen. (");
        assert!(
            page.says("al said that it happened. (")
                .html
                .contains("<time")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_result_is_handed_back() {
    let (_world, agent, bo) = in_doubt(&[BY_ORDER], 1).await;
    let id = only_doubt(&agent).await;
    for (typed, why) in [("parcel 7", "not JSON"), ("[7]", "does not fit")] {
        let form = [("id", &*id), ("button", "happened"), ("input", typed)];
        assert_eq!(
            bo.post("doubts", &form).await.says(why).says(typed).status,
            422
        );
    }
    assert_eq!(only_doubt(&agent).await, id);
}

#[tokio::test(start_paused = true)]
async fn several_are_settled_at_once_after_a_confirmation() {
    let (_world, agent, bo) = in_doubt(&[BY_ORDER], 3).await;
    let ids = bo.get("doubts?select").await.values("name=\"id\" value=\"");
    let mut form = vec![("id", &*ids[0]), ("id", &*ids[2]), ("button", "happened")];
    bo.post("doubts", &form).await.says("Yes, they happened");
    assert_eq!(world::doubts(&agent).await.len(), 3);

    form.push(("confirmed", "yes"));
    assert_eq!(bo.post("doubts", &form).await.status, 303);
    assert_eq!(only_doubt(&agent).await, ids[1]);
}

#[tokio::test(start_paused = true)]
async fn a_keyed_doubt_is_sent_again_where_its_tool_is() {
    let (world, agent, bo) = in_doubt(&[BY_ORDER, KEYED], 0).await;
    (world.leave_in_doubt(&agent, order("ship", 7), Act::Lose)).await;
    let page = format!("doubts?id={}", only_doubt(&agent).await);
    let apart = Reviewer::apart(&world, "al").await;
    apart.get(&page).await.lacks("Send it again");
    bo.get(&page).await.says("Send it again");

    world.downstream.set("ship", Act::InternalError);
    let path = format!("doubts/{}/resend", only_doubt(&agent).await);
    assert_eq!(apart.tell(&path, "").await.0, 422);
    let (status, failed) = bo.tell(&path, "").await;
    assert_eq!(
        (status, &failed["doubt"]["status"]),
        (502, &"in_doubt".into())
    );

    world.downstream.mend();
    let id = only_doubt(&agent).await;
    let back = bo
        .post("doubts", &[("id", &id), ("button", "resend")])
        .await;
    for path in [&back.location, "history?of=doubts"] {
        bo.get(path)
            .await
            .says("bo had it sent again, and it happened.");
    }
    assert_eq!(send(&agent, order("ship", 7)).await, Told::Replayed);
    assert_eq!(world.count("ship"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_doubt_with_no_key_is_never_sent_again() {
    let (world, agent, bo) = in_doubt(&[BY_ORDER], 1).await;
    let id = only_doubt(&agent).await;
    bo.get(&format!("doubts?id={id}"))
        .await
        .lacks("Send it again");
    assert_eq!(bo.tell(&format!("doubts/{id}/resend"), "").await.0, 409);
    assert_eq!(world.downstream.requests("ship"), 1);
}
