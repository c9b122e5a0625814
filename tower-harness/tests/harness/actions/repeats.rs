//! `scope = "call"`: writes that are meant to repeat.

use serde_json::json;
use tokio::{join, time::sleep};
use tower_approval::Notice;
use tower_harness::{Code, Harness, OnFailure, Policy, Run, ToolCall};

use super::{downstream::Act, world::*};
use crate::shop::SECOND;

const CALL: &str = "scope = 'call'\nfree_text = ['body']\nbreaker_failures = 99";
const HELD: Told = Told::Failed(Code::InProgress);

fn save(order: u64, body: &str) -> ToolCall {
    call("save", json!({ "order": order, "body": body }))
}

async fn set_up(risk: &str) -> (World, Harness) {
    let world = World::default();
    let policy = write("save", risk, &[CALL]) + &write("mkdir", "auto", &[BY_ALL]);
    let harness = world.harness(&policy).await;
    (world, harness)
}

#[tokio::test(start_paused = true)]
async fn after_a_success_the_same_call_runs_again_whatever_its_id() {
    let (world, harness) = set_up("auto").await;
    for order in [1, 2, 1, 1] {
        let again = save(order, "x").with_id("call_1");
        assert_eq!(send(&harness, again).await, Told::Ran);
        let runless = ToolCall::new("save", json!({ "order": order }));
        assert_eq!(send(&harness, runless).await, Told::Ran);
    }
    assert_eq!(world.count("save"), 8);
}

#[tokio::test(start_paused = true)]
async fn each_repeat_needs_its_own_approval_and_the_person_is_told() {
    let (world, harness) = set_up("review").await;
    for (done, notice) in [(1, None), (2, Some(Notice::EarlierCallDone))] {
        assert_eq!(send(&harness, save(1, "x")).await, PENDING);
        assert_eq!(only_request(&harness).await.notice, notice);
        approve(&harness).await;
        assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
        assert_eq!(world.count("save"), done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_verdict_on_one_wording_says_nothing_of_another() {
    let (world, harness) = set_up("review").await;
    assert_eq!(send(&harness, save(1, "wip")).await, PENDING);
    deny(&harness).await;
    get_approved(&harness, save(1, "first")).await;
    get_approved(&harness, save(1, "second")).await;
    for body in ["second", "first"] {
        assert_eq!(send(&harness, save(1, body)).await, Told::Ran);
        assert_eq!(
            world.downstream.effects("save").last().unwrap()["body"],
            body
        );
    }
    assert_eq!(
        send(&harness, save(1, "wip")).await,
        Told::Failed(Code::Denied)
    );
}

#[tokio::test(start_paused = true)]
async fn the_status_tool_tells_of_the_last_success() {
    let world = World::default();
    let harness = world
        .harness(&write("save", "auto", &[CALL, "offer_status = true"]))
        .await;
    assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
    let status = harness.answer(order("save_status", 1)).await.outcome;
    assert_eq!(status.unwrap().value()["status"], "done");
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_is_made_twice_runs_twice() {
    let (world, harness) = set_up("review").await;
    for _ in 0..2 {
        assert_eq!(send(&harness, save(1, "x")).await, PENDING);
        edit(&harness, json!({ "order": 2, "body": "x" })).await;
        assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
    }
    let edited = json!({ "order": 2, "body": "x" });
    assert_eq!(world.downstream.effects("save"), [edited.clone(), edited]);
}

#[tokio::test(start_paused = true)]
async fn a_call_shares_the_result_of_a_running_twin_and_any_other_runs_after_it() {
    for (body, second, effects) in [("x", Told::Replayed, 1), ("y", Told::Ran, 2)] {
        let (world, harness) = set_up("auto").await;
        assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
        world.downstream.set("save", Act::AnswerAfter(SECOND));
        let told = join!(send(&harness, save(1, "x")), send(&harness, save(1, body)));
        assert_eq!(
            (told, world.count("save") - 1),
            ((Told::Ran, second), effects)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn twins_that_wait_for_one_approval_have_one_effect() {
    let world = World::default();
    let policy = write("save", "review", &[CALL]);
    let harness = world.harness_with("", &policy).await;
    for done in 1..=2 {
        let reviewer = async {
            sleep(SECOND).await;
            approve(&harness).await;
        };
        let twin = || send(&harness, save(1, "x"));
        let (one, other, ()) = join!(twin(), twin(), reviewer);
        assert!(one.is_success() && other.is_success() && one != other);
        assert_eq!(
            (world.count("save"), pending(&harness).await.len()),
            (done, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_holds_every_wording_back_until_the_window_has_passed() {
    let (world, harness) = set_up("auto").await;
    world
        .leave_in_doubt(&harness, save(1, "x"), Act::Lose)
        .await;
    assert_eq!(send(&harness, order("mkdir", 1)).await, Told::Ran);
    sleep(9 * MINUTE).await;
    for body in ["x", "y"] {
        assert_eq!(send(&harness, save(1, body)).await, HELD);
    }
    let alike = call("save", json!({ "order": 1, "note": null }));
    assert!(!send(&harness, alike).await.is_success());
    assert_eq!(world.count("save"), 1);

    sleep(MINUTE).await;
    assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
    assert_eq!(world.count("save"), 2);
}

#[tokio::test(start_paused = true)]
async fn after_the_window_a_reviewer_is_shown_the_doubt() {
    for act in [Act::Lose, Act::OwnError] {
        let (world, harness) = set_up("review").await;
        let runless = || ToolCall::new("save", json!({ "order": 1 }));
        get_approved(&harness, runless()).await;
        world.leave_in_doubt(&harness, runless(), act).await;
        assert_eq!(send(&harness, runless()).await, HELD);
        sleep(DAY).await;
        assert_eq!(send(&harness, runless()).await, PENDING);
        let notice = only_request(&harness).await.notice;
        assert_eq!(notice, Some(Notice::EarlierCallInDoubt));
        assert_eq!(world.downstream.requests("save"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_is_recovered_once_by_a_key_or_a_status_check() {
    for policy in [
        write("save", "auto", &[CALL, "key_argument = 'key'"]),
        checked_write("save", "auto", &[CALL]),
    ] {
        let world = World::default();
        let harness = world.harness(&policy).await;
        world.downstream.set("save_applied", Act::Miss);
        world
            .leave_in_doubt(&harness, save(1, "x"), Act::Lose)
            .await;
        world.downstream.mend();
        sleep(MINUTE).await;
        assert_eq!(send(&harness, save(1, "y")).await, Told::Replayed);
        assert_eq!(world.count("save"), 1);
        assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
        assert_eq!(world.count("save"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_save_does_not_answer_for_one_that_never_arrived() {
    let world = World::default();
    let harness = world.harness(&checked_write("save", "auto", &[CALL])).await;
    assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
    world
        .leave_in_doubt(&harness, save(1, "x"), Act::Miss)
        .await;
    assert_eq!(send(&harness, save(1, "x")).await, HELD);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_nobody_has_read_is_given_or_told_of_once() {
    let conflict = Told::Failed(Code::Conflict);
    for (wait, body, first) in [
        (0, "x", Told::Replayed),
        (0, "y", conflict),
        (10, "x", Told::Ran),
    ] {
        let (world, harness) = set_up("auto").await;
        world
            .leave_in_doubt(&harness, save(1, "x"), Act::Lose)
            .await;
        assert_eq!(settle(&harness, happened()).await, 1);
        sleep(wait * MINUTE).await;
        assert_eq!(send(&harness, save(1, body)).await, first);
        assert_eq!(send(&harness, save(1, body)).await, Told::Ran);
        assert_eq!(world.count("save"), 2 + usize::from(first == Told::Ran));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tools_own_error_is_freed_by_another_writes_success_in_any_process() {
    let (world, harness) = set_up("auto").await;
    for folder in 1..=2 {
        world
            .leave_in_doubt(&harness, save(1, "x"), Act::OwnError)
            .await;
        assert!(doubts(&harness).await.is_empty(), "no operator is needed");
        assert_eq!(send(&harness, save(1, "y")).await, HELD);
        let elsewhere = order("mkdir", folder).in_run("other");
        assert_eq!(send(&harness, elsewhere).await, Told::Ran);
        assert_eq!(send(&harness, save(1, "x")).await, HELD);

        let policy = write("save", "auto", &[CALL]) + &write("mkdir", "auto", &[BY_ALL]);
        let second = world.harness(&policy).await;
        assert_eq!(send(&second, order("mkdir", folder)).await, Told::Ran);
        assert_eq!(send(&harness, save(1, "x")).await, Told::Ran);
    }
    world
        .leave_in_doubt(&harness, save(1, "x"), Act::OwnError)
        .await;
    assert_eq!(send(&harness, order("mkdir", 1)).await, Told::Replayed);
    assert_eq!(send(&harness, save(1, "x")).await, HELD);
    assert_eq!(world.count("save"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_named_turn_frees_a_tools_own_error_and_no_lost_answer() {
    for (act, told) in [(Act::OwnError, Told::Ran), (Act::Lose, HELD)] {
        let (world, harness) = set_up("auto").await;
        world.leave_in_doubt(&harness, save(1, "x"), act).await;
        assert_eq!(send(&harness, save(1, "x")).await, HELD);
        harness.run("run").unwrap().user_input();
        assert_eq!(send(&harness, save(1, "x")).await, told);
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_that_ends_during_a_call_does_not_send_it_again() {
    let world = World::default();
    let policy = checked_write("save", "auto", &[CALL]);
    let harness = world.harness_with("run.window = '1s'", &policy).await;
    world.downstream.set("save_applied", Act::Miss);
    world
        .leave_in_doubt(&harness, save(1, "x"), Act::Lose)
        .await;
    assert_eq!(world.count("save"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lost_cancel_keeps_a_booking_in_question_after_its_record_is_taken() {
    let world = World::default();
    let policy = write("book", "auto", &[BY_ORDER, "reopened_by = ['cancel']"])
        + &write("cancel", "auto", &[CALL]);
    let harness = world.harness(&policy).await;
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Lose)
        .await;
    sleep(11 * MINUTE).await;
    world
        .leave_in_doubt(&harness, order("cancel", 7), Act::Reject)
        .await;
    assert!(!send(&harness, order("book", 7)).await.is_success());
    assert_eq!(send(&harness, order("cancel", 7)).await, Told::Ran);
    assert_eq!(send(&harness, order("book", 7)).await, Told::Ran);
}

#[tokio::test(start_paused = true)]
async fn in_a_durable_run_each_step_is_sent_once_and_undone_once() {
    let world = World::default();
    let policy = write("save", "auto", &[CALL, "undo = 'revert'"])
        + &write("revert", "auto", &[CALL])
        + &write("ship", "review", &[BY_ORDER]);
    let body = async |run: Run| {
        for step in [save(1, "x"), save(1, "x"), order("ship", 1)] {
            run.call(step).await.outcome?;
        }
        Ok(())
    };
    for is_denied in [false, false, true] {
        let harness = world.harness(&policy).await;
        if is_denied {
            deny(&harness).await;
        }
        let workflow = harness.workflow(OnFailure::Compensate);
        assert!(workflow.run("run", body).await.unwrap().result.is_err());
    }
    assert_eq!(
        world.downstream.history(),
        ["save", "save", "revert", "revert"]
    );
}

#[test]
fn the_scope_is_refused_where_it_would_be_unsafe_or_idle() {
    for (keys, fault) in [
        ("effect = 'write'\nirreversible = true", "irreversible"),
        ("effect = 'write'\nreopened_by = ['other']", "has no use"),
        ("effect = 'read'", "takes no scope"),
    ] {
        let text = format!("[tools.pay]\nrisk = 'review'\nscope = 'call'\n{keys}\n")
            + &write("other", "auto", &[BY_ALL]);
        let error = text.parse::<Policy>().unwrap().check().unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}
