//! Doubts about a write whose attachment, such as a customer's credentials, was not stored.

use serde_json::json;
use tokio::time::sleep;
use tower_harness::{Harness, OnFailure, Run, RunStatus, ToolCall};

use super::{downstream::Act, world::*};

fn payment() -> ToolCall {
    order("pay", 7).with_attachment("ann's token")
}

/// Leaves the payment in doubt, with a check that looks in the wrong account from then on.
async fn leave_unseen(world: &World, harness: &Harness, act: Act) {
    world.downstream.set("pay_applied", Act::Say(json!({})));
    world.leave_in_doubt(harness, payment(), act).await;
    let unseen = Act::Say(json!({ "applied": false }));
    world.downstream.set("pay_applied", unseen);
}

#[tokio::test(start_paused = true)]
async fn not_applied_is_believed_only_from_a_check_that_had_an_attachment() {
    for (act, told) in [(Act::Lose, Told::Replayed), (Act::Miss, Told::Ran)] {
        let (world, policy) = (World::default(), checked_write("pay", "auto", &[BY_ORDER]));
        let harness = world.harness(&policy).await;
        leave_unseen(&world, &harness, act).await;
        let _background = harness.start_background();
        sleep(20 * MINUTE).await;
        assert!(!send(&harness, order("pay", 7)).await.is_success());

        world.downstream.mend();
        assert_eq!(send(&harness, payment()).await, told);
        assert_eq!(world.count("pay"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn applied_is_still_recorded_with_no_caller() {
    let (world, policy) = (World::default(), checked_write("pay", "auto", &[BY_ORDER]));
    let harness = world.harness(&policy).await;
    leave_unseen(&world, &harness, Act::Lose).await;
    world.downstream.mend();
    let _background = harness.start_background();
    sleep(MINUTE).await;
    assert!(doubts(&harness).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_a_call_with_an_attachment_resends() {
    let (world, policy) = (World::default(), write("pay", "auto", &[BY_ORDER, KEYED]));
    let harness = world.harness(&policy).await;
    world.leave_in_doubt(&harness, payment(), Act::Lose).await;
    let sent = world.downstream.requests("pay");
    let doubt = (&doubts(&harness).await[0]).into();
    let refusal = harness.resend(&doubt, "al").await.unwrap_err().to_string();
    assert!(refusal.contains("attachment"), "{refusal}");
    assert!(!send(&harness, order("pay", 7)).await.is_success());
    assert_eq!(world.downstream.requests("pay"), sent);
    assert_eq!(send(&harness, payment()).await, Told::Replayed);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_with_no_attachment_does_not_pass_over_a_step_that_it_cannot_see() {
    let policy = checked_write("pay", "auto", &[BY_ORDER, "undo = 'refund'"])
        + &write("refund", "auto", &["identity = ['order']"]);
    let world = World::default();
    let harness = world.harness(&policy).await;
    world.downstream.set("pay", Act::Lose);
    let unseen = Act::Say(json!({ "applied": false }));
    world.downstream.set("pay_applied", unseen);
    let workflow = harness.workflow(OnFailure::Compensate);
    let body = async |run: Run| run.call(payment()).await.outcome;
    let _ = workflow.run("run", body).await;
    sleep(20 * MINUTE).await;
    let report = workflow.roll_back("run").await.unwrap();
    assert_eq!(report.status, Some(RunStatus::RollingBack));

    world.downstream.mend();
    let workflow = workflow.attachment("ann's token");
    workflow.roll_back("run").await.unwrap();
    assert_eq!(world.downstream.history(), ["pay", "refund"]);
}
