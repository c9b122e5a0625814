//! An approval belongs to one attempt at one action.

use serde_json::json;
use tokio::time::sleep;
use tower_approval::Notice;
use tower_harness::{Class, Code, Harness, Settlement, ToolCall};

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

fn mail(run: &str, body: &str) -> ToolCall {
    call("mail", json!({ "order": 7, "body": body })).in_run(run)
}

/// Leaves an approved mail in doubt in the run `first`, for longer than it could be on its way.
async fn mail_in_doubt(policy: &str, act: Act) -> (World, Harness) {
    let world = World::default();
    let harness = world.harness(policy).await;
    get_approved(&harness, mail("first", "old")).await;
    world
        .leave_in_doubt(&harness, mail("first", "old"), act)
        .await;
    sleep(10 * MINUTE).await;
    (world, harness)
}

/// A once-ever mail, with each way of ending a doubt that needs no person.
fn recoverable_mails() -> [String; 2] {
    [
        write("mail", "review", &[BY_ORDER, FOREVER, KEYED]),
        checked_write("mail", "review", &[BY_ORDER, FOREVER]),
    ]
}

#[tokio::test(start_paused = true)]
async fn the_approval_of_a_settled_booking_does_not_cover_the_next_one() {
    for settlement in [happened(), Settlement::Happened(None)] {
        let world = World::default();
        let policy = write("book", "review", &[BY_ORDER, "reopened_by = ['cancel']"])
            + &write("cancel", "auto", &[BY_ORDER]);
        let harness = world.harness(&policy).await;
        get_approved(&harness, order("book", 7)).await;
        world
            .leave_in_doubt(&harness, order("book", 7), Act::Lose)
            .await;
        assert_eq!(settle(&harness, settlement).await, 1);
        assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);

        get_approved(&harness, order("book", 7)).await;
        assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
        assert_eq!(world.downstream.history(), ["book", "cancel", "book"]);
    }
}

fn runless() -> ToolCall {
    ToolCall::new("pay", json!({ "order": 7 }))
}

#[tokio::test(start_paused = true)]
async fn the_approval_of_a_settled_write_does_not_outlast_the_window() {
    let world = World::default();
    let harness = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    get_approved(&harness, runless()).await;
    world.leave_in_doubt(&harness, runless(), Act::Lose).await;
    assert_eq!(settle(&harness, happened()).await, 1);
    sleep(11 * MINUTE).await;
    assert_eq!(
        (send(&harness, runless()).await, world.count("pay")),
        (PENDING, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_its_success_is_recorded_has_used_its_approval() {
    for operations in 0..6 {
        let world = World::default();
        let harness = world.harness(&write("pay", "review", &[BY_ORDER])).await;
        get_approved(&harness, runless()).await;
        let leave = async {
            world.downstream.next_effect().await;
            world.store.delay(SECOND);
            sleep(operations * SECOND + SECOND / 2).await;
        };
        tokio::select! {
            biased;
            () = leave => {}
            _ = harness.answer(runless()) => assert!(operations > 0),
        }
        sleep(MINUTE).await;
        settle(&harness, happened()).await;

        sleep(11 * MINUTE).await;
        let told = send(&harness, runless()).await;
        assert_eq!(
            (told, world.count("pay")),
            (PENDING, 1),
            "after {operations} operations"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_mail_that_never_arrived_is_sent_as_it_was_last_approved() {
    let policy = checked_write("mail", "review", &[BY_ORDER, FOREVER]);
    let (world, harness) = mail_in_doubt(&policy, Act::Miss).await;
    harness.answer(mail("second", "old")).await;
    let approved = json!({ "order": 7, "body": "new" });
    edit(&harness, approved.clone()).await;

    let output = harness.answer(mail("second", "old")).await.outcome.unwrap();
    assert_eq!(
        world.downstream.effects("mail"),
        std::slice::from_ref(&approved)
    );
    assert_eq!(output.edited_arguments(), Some(&approved));
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_came_too_late_is_not_reported_as_sent() {
    for policy in recoverable_mails() {
        let world = World::default();
        let harness = world.harness(&policy).await;
        get_approved(&harness, mail("first", "old")).await;
        world.downstream.set("mail_applied", Act::Say(json!({})));
        world
            .leave_in_doubt(&harness, mail("first", "old"), Act::Lose)
            .await;
        harness.answer(mail("second", "old")).await;
        // Where only a resend can end the doubt, the words cannot be changed at all.
        let request = harness.approvals().pending().await.unwrap().remove(0);
        assert_eq!(request.editable, policy.contains("status_check"));
        match request.editable {
            true => edit(&harness, json!({ "order": 7, "body": "too late" })).await,
            false => harness.approvals().approve(&request, "bo").await.unwrap(),
        }

        world.downstream.mend();
        let result = harness.answer(mail("second", "old")).await;
        let [sent] = world.downstream.effects("mail").try_into().unwrap();
        assert_eq!(sent["body"], "old");
        assert!(
            result.is_error() || !result.text().contains("too late"),
            "{}",
            result.text()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_corrected_order_does_not_answer_for_the_original_in_later_runs() {
    let world = World::default();
    let harness = world
        .harness(&write("pay", "review", &[BY_ORDER, FOREVER]))
        .await;
    assert_eq!(send(&harness, order("pay", 7)).await, PENDING);
    edit(&harness, json!({ "order": 8 })).await;
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Ran);
    assert_eq!(send(&harness, order("pay", 7)).await, Told::Replayed);

    let later = |number| order("pay", number).in_run("later");
    assert_eq!(send(&harness, later(8)).await, Told::Replayed);
    get_approved(&harness, later(7)).await;
    assert_eq!(send(&harness, later(7)).await, Told::Ran);
    assert_eq!(
        world.downstream.effects("pay"),
        [8, 7].map(|it| json!({ "order": it }))
    );
}

#[tokio::test(start_paused = true)]
async fn two_wordings_at_two_gateways_make_one_request() {
    for head_start in 0..8 {
        let (world, policy) = (World::default(), write("mail", "review", &[BY_ORDER]));
        let (one, other) = (world.harness(&policy).await, world.harness(&policy).await);
        world.store.delay(SECOND / 100);
        let told = tokio::join!(send(&one, mail("run", "hello")), async {
            sleep(head_start * SECOND / 200).await;
            send(&other, mail("run", "good day")).await
        });
        assert_eq!(told, (PENDING, PENDING));
        assert_eq!(pending(&one).await.len(), 1, "head start {head_start}");

        let shown = only_request(&one).await.arguments;
        approve(&one).await;
        assert_eq!(send(&other, mail("run", "good day")).await, Told::Ran);
        assert_eq!(world.downstream.effects("mail"), [shown]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_gates_answer_reaches_a_caller_whose_action_is_in_doubt() {
    for policy in recoverable_mails() {
        let (world, harness) = mail_in_doubt(&policy, Act::Miss).await;
        assert_eq!(send(&harness, mail("second", "old")).await, PENDING);
        deny(&harness).await;
        assert_eq!(
            send(&harness, mail("second", "old")).await,
            Told::Failed(Code::Denied)
        );
        assert_eq!(world.count("mail"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_reviewer_is_told_of_a_doubt_in_another_run() {
    let (_world, harness) = mail_in_doubt(&recoverable_mails()[0], Act::Lose).await;
    harness.answer(mail("second", "old")).await;
    assert_eq!(
        only_request(&harness).await.notice,
        Some(Notice::EarlierCallInDoubt)
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_covers_the_recovery_by_its_own_run_only() {
    for policy in recoverable_mails() {
        let (world, harness) = mail_in_doubt(&policy, Act::Miss).await;
        assert!(!send(&harness, mail("second", "old")).await.is_success());
        assert_eq!(world.count("mail"), 0);
        assert!(send(&harness, mail("first", "old")).await.is_success());
        assert_eq!(world.count("mail"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_did_not_happen_gives_its_approval_back_once() {
    let world = World::default();
    let harness = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    get_approved(&harness, runless()).await;
    world.leave_in_doubt(&harness, runless(), Act::Miss).await;
    assert_eq!(settle(&harness, Settlement::DidNotHappen).await, 1);
    assert_eq!(send(&harness, runless()).await, Told::Ran);

    sleep(11 * MINUTE).await;
    assert_eq!(
        (send(&harness, runless()).await, world.count("pay")),
        (PENDING, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_gate_with_no_ledger_below_it_never_passes_a_repeat_unasked() {
    let world = World::default();
    let policy =
        "[tools.reset]\neffect = 'idempotent'\nrisk = 'review'\nmax_attempts = 1\npolled = true";
    let harness = world.harness(policy).await;
    get_approved(&harness, order("reset", 7)).await;
    world
        .leave_in_doubt(&harness, order("reset", 7), Act::Lose)
        .await;

    let failure = harness.answer(order("reset", 7)).await.outcome.unwrap_err();
    assert!(
        failure.class() == Class::Ambiguous || failure.code() == Code::ApprovalPending,
        "{failure}"
    );
    sleep(10 * MINUTE).await;
    assert_eq!(
        (
            send(&harness, order("reset", 7)).await,
            world.count("reset")
        ),
        (PENDING, 1)
    );
    assert_eq!(
        only_request(&harness).await.notice,
        Some(Notice::EarlierCallInDoubt)
    );
}

#[tokio::test(start_paused = true)]
async fn the_reviewer_is_told_of_a_doubt_in_another_run_whatever_the_scope() {
    let (_world, harness) = mail_in_doubt(&write("mail", "review", &[BY_ORDER]), Act::Lose).await;
    for (call, notice) in [
        (mail("second", "new"), Some(Notice::EarlierCallInDoubt)),
        (mail("second", "new").by_caller("zoe"), None),
        (order("mail", 8).in_run("second"), None),
    ] {
        assert_eq!(send(&harness, call).await, PENDING);
        assert_eq!(only_request(&harness).await.notice, notice);
        deny(&harness).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_denial_stops_the_resend_of_an_approved_call() {
    let world = World::default();
    let harness = world
        .harness(&write("mail", "review", &[BY_ORDER, KEYED]))
        .await;
    let alike = call("mail", json!({ "order": 7, "note": null }));
    get_approved(&harness, order("mail", 7)).await;
    assert_eq!(send(&harness, alike).await, PENDING);
    world
        .leave_in_doubt(&harness, order("mail", 7), Act::Miss)
        .await;
    deny(&harness).await;
    assert_eq!(
        send(&harness, order("mail", 7)).await,
        Told::Failed(Code::Denied)
    );
    assert_eq!(world.count("mail"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_not_answered_by_the_edit_of_its_edit() {
    let world = World::default();
    let harness = world.harness(&write("pay", "review", &[BY_ORDER])).await;
    for (from, to, act) in [(7, 8, Act::Reject), (8, 9, Act::Work)] {
        assert_eq!(send(&harness, order("pay", from)).await, PENDING);
        edit(&harness, json!({ "order": to })).await;
        world.downstream.set("pay", act);
        send(&harness, order("pay", from)).await;
    }
    assert_eq!(world.downstream.effects("pay"), [json!({ "order": 9 })]);
    let output = harness.answer(order("pay", 7)).await.outcome.unwrap();
    assert_eq!(output.edited_arguments(), Some(&json!({ "order": 8 })));
    assert_eq!(world.downstream.effects("pay")[1], json!({ "order": 8 }));
}

#[tokio::test(start_paused = true)]
async fn an_edit_into_a_done_action_is_not_reported_with_words_that_were_never_sent() {
    let world = World::default();
    let harness = world.harness(&write("mail", "review", &[BY_ORDER])).await;
    get_approved(&harness, mail("run", "sent")).await;
    assert_eq!(send(&harness, mail("run", "sent")).await, Told::Ran);
    assert_eq!(send(&harness, order("mail", 8)).await, PENDING);
    edit(&harness, json!({ "order": 7, "body": "never sent" })).await;
    for _ in 0..2 {
        let output = harness.answer(order("mail", 8)).await.outcome.unwrap();
        assert_eq!(output.edited_arguments(), Some(&json!({ "order": 7 })));
    }
    assert_eq!(world.count("mail"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_meets_other_values_is_never_answered_with_their_result() {
    let policy = write("book", "review", &[BY_ORDER, "reopened_by = ['cancel']"])
        + &write("cancel", "auto", &[BY_ORDER]);
    let world = World::default();
    let harness = world.harness(&policy).await;
    let book = |order, cents| call("book", json!({ "order": order, "cents": cents }));
    get_approved(&harness, book(7, 40)).await;
    assert_eq!(send(&harness, book(7, 40)).await, Told::Ran);
    (world.leave_in_doubt(&harness, order("cancel", 7), Act::Miss)).await;

    assert_eq!(send(&harness, book(8, 100)).await, PENDING);
    edit(&harness, json!({ "order": 7, "cents": 100 })).await;
    assert!(!send(&harness, book(8, 100)).await.is_success());
    settle(&harness, tower_harness::Settlement::DidNotHappen).await;
    assert!(!send(&harness, book(8, 100)).await.is_success());
    assert_eq!(world.count("book"), 1);
}
